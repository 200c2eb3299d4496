#include "device/nvidia_driver.hpp"

#include <dlfcn.h>
#include <fmt/format.h>

#include <array>
#include <cstdlib>

#include "core/error.hpp"

namespace pragmanet::nvidia {
namespace {

// From the driver API's cuda.h.
constexpr int kSuccess = 0;
constexpr int kNoDevice = 100;
constexpr int kComputeCapabilityMajor = 75;
constexpr int kComputeCapabilityMinor = 76;
constexpr unsigned kSpin = 1, kBlock = 4;

void* driver() {
  static void* const library = dlopen("libcuda.so.1", RTLD_LAZY);
  return library;
}

template <class... Args>
int call(const char* name, Args... args) {
  void* function = driver() ? dlsym(driver(), name) : nullptr;
  return function ? reinterpret_cast<int (*)(Args...)>(function)(args...) : kNoDevice;
}

std::string architecture(int card) {
  int major = 0;
  int minor = 0;
  call("cuDeviceGetAttribute", &major, kComputeCapabilityMajor, card);
  call("cuDeviceGetAttribute", &minor, kComputeCapabilityMinor, card);
  return fmt::format("sm_{}{}", major, minor);
}

}  // namespace

std::string card_name(int card) {
  std::array<char, 256> name{};
  if (call("cuDeviceGetName", name.data(), static_cast<int>(name.size()), card) != kSuccess) return "unnamed";
  return fmt::format("{}, {}", name.data(), architecture(card));
}

int card_count() {
  int cards = 0;
  call("cuDeviceGetCount", &cards);
  return cards;
}

std::string driver_version() {
  int version = 0;
  return call("cuDriverGetVersion", &version) == kSuccess
             ? fmt::format("{}.{}", version / 1000, version % 1000 / 10)
             : "";
}

std::shared_ptr<void> pinned_memory(int card, std::size_t bytes) {
  void *context = nullptr, *memory = nullptr;
  if (call("cuDevicePrimaryCtxRetain", &context, card) != kSuccess ||
      call("cuCtxSetCurrent", context) != kSuccess || call("cuMemAllocHost_v2", &memory, bytes) != kSuccess)
    return nullptr;
  return {memory, [card](void* block) {
            call("cuMemFreeHost", block);
            call("cuDevicePrimaryCtxRelease_v2", card);
          }};
}

void set_profiling(bool on) { call(on ? "cuProfilerStart" : "cuProfilerStop"); }

void choose_way_of_waiting(int card) {
  const char* setting = std::getenv("PRAGMANET_GPU_WAIT");
  const std::string way = setting && *setting ? setting : "spin";
  if (way != "spin" && way != "block") throw Error("PRAGMANET_GPU_WAIT must be spin or block, not '{}'", way);
  call("cuDevicePrimaryCtxSetFlags_v2", card, way == "spin" ? kSpin : kBlock);  // An old driver may refuse.
}

std::string diagnose(const std::string& architectures) {
  if (!driver()) return "no NVIDIA driver is installed (libcuda.so.1 was not found)";
  const int status = call("cuInit", 0U);
  if (status != kSuccess && status != kNoDevice) {
    return fmt::format("the NVIDIA driver did not start (CUDA error {}); see what nvidia-smi says", status);
  }
  if (card_count() == 0) return "the NVIDIA driver sees no card; check nvidia-smi and CUDA_VISIBLE_DEVICES";
  if (!dlopen("libcuda.so", RTLD_LAZY)) {
    return "the OpenMP runtime opens libcuda.so, and only libcuda.so.1 exists; make a link of that name in a "
           "folder on LD_LIBRARY_PATH";
  }
  if (architectures.find(architecture(0)) == std::string::npos) {
    return fmt::format("this program was built for {} and the card is {}; rebuild with 'make GPU_ARCH={}'",
                       architectures, card_name(0), architecture(0));
  }
  return fmt::format("the OpenMP runtime rejected this program's code for {}; see what 'make config' says",
                     card_name(0));
}

}  // namespace pragmanet::nvidia
