#include "backend/tuned/gpu/backend.hpp"

namespace pragmanet::gpu {

std::shared_ptr<Backend> make_backend(const Device&, const BackendOptions&, std::optional<int>) {
  return nullptr;
}

double spin_tensor_cores(const Device&, Precision, Index, float*) { return 0; }

}  // namespace pragmanet::gpu
