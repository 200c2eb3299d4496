// Named ranges for NVIDIA's profilers. Where NVTX's header isn't found, a program links absent.cpp instead.
#pragma once

#include <cstdint>

namespace pragmanet::nvtx {

bool is_linked();

/// A range on this thread. Such ranges nest.
void push(const char* name);
void pop();

/// A range over the whole process.
std::uint64_t start(const char* name);
void end(std::uint64_t range);

}  // namespace pragmanet::nvtx
