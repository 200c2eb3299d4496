#include "backend/tuned/gpu/backend.hpp"

namespace pragmanet::gpu {

std::shared_ptr<Backend> make_backend(const Device&, Precision, std::optional<int>) { return nullptr; }

}  // namespace pragmanet::gpu
