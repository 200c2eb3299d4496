#include "device/nvtx/nvtx.hpp"

namespace pragmanet::nvtx {

bool is_linked() { return false; }
void push(const char*) {}
void pop() {}
std::uint64_t start(const char*) { return 0; }
void end(std::uint64_t) {}

}  // namespace pragmanet::nvtx
