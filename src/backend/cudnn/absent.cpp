#include "backend/cudnn/backend.hpp"

namespace pragmanet::cudnn {

bool is_linked() { return false; }

std::shared_ptr<Backend> make_backend(const Device&, const BackendOptions&) { return nullptr; }

}  // namespace pragmanet::cudnn
