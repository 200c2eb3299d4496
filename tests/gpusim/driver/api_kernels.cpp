// Modules and launches.
#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "driver/api.hpp"
#include "driver/cubin.hpp"
#include "driver/launch.hpp"
#include "driver/stats.hpp"
#include "ptx/module.hpp"

using namespace gpusim;

namespace {

void mark_launch() {
  static std::once_flag once;
  std::call_once(once, [] {
    if (!settings().launch_marker.empty())
      close(open(settings().launch_marker.c_str(), O_CREAT | O_WRONLY, 0600));
  });
}

// Arguments come as an array of pointers, or as one buffer described by pairs of keys and values.
std::vector<std::byte> gather_arguments(const Function& kernel, void** pointers, void** extra) {
  std::vector<std::byte> arguments(kernel.parameter_bytes);
  if (pointers) {
    for (const Parameter& parameter : kernel.parameters)
      std::memcpy(arguments.data() + parameter.offset, *pointers++, parameter.size);
    return arguments;
  }
  const std::byte* buffer = nullptr;
  size_t size = 0;
  for (; extra && extra[0]; extra += 2)
    if (extra[0] == reinterpret_cast<void*>(1))
      buffer = static_cast<std::byte*>(extra[1]);
    else
      size = *static_cast<size_t*>(extra[1]);
  if (size < arguments.size())
    fail(format("kernel %s needs %zu bytes of arguments, but got %zu", readable_name(kernel.name).c_str(),
                arguments.size(), size));
  std::copy_n(buffer, arguments.size(), arguments.begin());
  return arguments;
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

Result cuModuleLoadDataEx(Module** module, const void* image, unsigned, void*, void*) {
  std::optional<std::string> ptx = ptx_of(image);
  return ptx ? answer(module, new Module(std::move(*ptx), current_device(__func__))) : kNoBinaryForGpu;
}

Result cuModuleLoadData(Module** module, const void* image) {
  return cuModuleLoadDataEx(module, image, 0, nullptr, nullptr);
}

Result cuModuleUnload(Module* module) { return delete module, kSuccess; }

Result cuModuleGetGlobal_v2(uint64_t* address, size_t* bytes, Module* module, const char* name) {
  const Symbol* symbol = module->symbol(name);
  if (!symbol || (symbol->space != Space::kGlobal && symbol->space != Space::kConst)) return kNotFound;
  answer(address, symbol->address);
  answer(bytes, symbol->size);
  return kSuccess;
}

Result cuModuleGetFunction(Function** kernel, Module* module, const char* name) {
  const Symbol* symbol = module->symbol(name);
  Function* found = symbol ? module->function_at(symbol->address) : nullptr;
  if (found && found->is_kernel && found->body) return answer(kernel, found);
  if (!settings().ptx_file.empty())
    fail(format("%s has no kernel %s; is it from this build?", settings().ptx_file.c_str(), name));
  return kNotFound;
}

Result cuFuncGetAttribute(int* value, int attribute, Function* kernel) {
  return attribute == 0 ? answer(value, std::min(kernel->max_threads, kMaxThreadsPerTeam)) : kInvalidValue;
}

Result cuFuncSetAttribute(Function* kernel, int attribute, int value) {
  constexpr int kMaxDynamicSharedBytes = 8;
  if (attribute != kMaxDynamicSharedBytes || value < 0 || value > simulated_card().team_shared_kib << 10)
    return kInvalidValue;
  return answer(&kernel->max_dynamic_shared_bytes, value);
}

Result cuLaunchKernel(Function* kernel, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                      unsigned block_y, unsigned block_z, unsigned shared_bytes, CUstream_st* stream,
                      void** pointers, void** extra) {
  mark_launch();
  const Launch launch{*kernel,
                      {grid_x, grid_y, grid_z},
                      {block_x, block_y, block_z},
                      shared_bytes,
                      gather_arguments(*kernel, pointers, extra)};
  check_shape(launch);
  return locked(__func__, [&] {
    Job job(stream_on(kernel->module->device(), stream));
    job.is_kernel = true;
    if (!job.stream->captured) count_call(HostCall::kKernelLaunch);
    submit(std::move(job), [launch] { run(launch); });
  });
}

}  // extern "C"
#pragma GCC visibility pop
