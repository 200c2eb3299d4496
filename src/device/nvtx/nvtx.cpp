#include "device/nvtx/nvtx.hpp"

#include <nvtx3/nvToolsExt.h>

namespace pragmanet::nvtx {

bool is_linked() { return true; }
void push(const char* name) { nvtxRangePushA(name); }
void pop() { nvtxRangePop(); }
std::uint64_t start(const char* name) { return nvtxRangeStartA(name); }
void end(std::uint64_t range) { nvtxRangeEnd(range); }

}  // namespace pragmanet::nvtx
