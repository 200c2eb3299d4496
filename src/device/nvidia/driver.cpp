#include "device/nvidia/driver.hpp"

#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <set>

#include "core/error.hpp"
#include "core/text.hpp"
#include "device/host/host.hpp"
#include "device/nvidia/calls.hpp"

namespace pragmanet::nvidia {
namespace {

enum Attribute : std::uint8_t {
  kMultiprocessors = 16,
  kComputeMode = 20,
  kCacheBytes = 38,
  kMajor = 75,
  kMinor = 76,
  kSharedBytes = 81,
  kTeamSharedBytes = 97
};

void* driver() {
  static void* const library = dlopen("libcuda.so.1", RTLD_LAZY);
  return library;
}

int attribute(int card, int which) {
  int value = 0;
  DRIVER_STATUS(cuDeviceGetAttribute, &value, which, card);
  return value;
}

/// Code runs on the cards of its own generation that are no older than it.
bool has_image(const std::string& architectures, int card) {
  const int own = card_size(card).architecture;
  return std::ranges::any_of(split(architectures, ','), [&](const std::string& name) {
    const int built = std::atoi(name.c_str() + std::min(name.size(), sizeof "sm"));
    return built / 10 == own / 10 && built <= own;
  });
}

}  // namespace

void* driver_function(const char* name) { return driver() ? dlsym(driver(), name) : nullptr; }

void throw_failure(const char* function, int status) {
  const char* reason = "unknown";
  DRIVER_STATUS(cuGetErrorString, status, &reason);
  throw Error("{} failed with CUDA error {} ({}); PRAGMANET_GPU_LAUNCH=standard leaves launches to OpenMP",
              function, status, reason ? reason : "unknown");
}

std::string card_name(int card) {
  std::array<char, 256> name{};
  if (DRIVER_STATUS(cuDeviceGetName, name.data(), static_cast<int>(name.size()), card) != kSuccess)
    return "unnamed";
  return fmt::format("{}, sm_{}", name.data(), card_size(card).architecture);
}

int card_count() {
  int cards = 0;
  DRIVER_STATUS(cuDeviceGetCount, &cards);
  return cards;
}

CardSize card_size(int card) {
  return {10 * attribute(card, kMajor) + attribute(card, kMinor), attribute(card, kMultiprocessors),
          attribute(card, kSharedBytes), attribute(card, kTeamSharedBytes), attribute(card, kCacheBytes)};
}

std::string driver_version() {
  int version = 0;
  return DRIVER_STATUS(cuDriverGetVersion, &version) == kSuccess
             ? fmt::format("{}.{}", version / 1000, version % 1000 / 10)
             : "";
}

std::shared_ptr<void> pinned_memory(int card, std::size_t bytes) {
  void *context = nullptr, *memory = nullptr;
  if (DRIVER_STATUS(cuDevicePrimaryCtxRetain, &context, card) != kSuccess ||
      DRIVER_STATUS(cuCtxSetCurrent, context) != kSuccess ||
      DRIVER_STATUS(cuMemAllocHost_v2, &memory, bytes) != kSuccess)
    return nullptr;
  return {memory, [card](void* block) {
            DRIVER_STATUS(cuMemFreeHost, block);
            DRIVER_STATUS(cuDevicePrimaryCtxRelease_v2, card);
          }};
}

void set_profiling(bool on) { call(driver_function(on ? "cuProfilerStart" : "cuProfilerStop")); }

void choose_way_of_waiting(int card) {
  constexpr unsigned kSpin = 1, kBlock = 4;
  const bool spins = is_first_choice("PRAGMANET_GPU_WAIT", "spin", "block");
  DRIVER_STATUS(cuDevicePrimaryCtxSetFlags_v2, card, spins ? kSpin : kBlock);  // An old driver may refuse.
}

std::string diagnose(const std::string& architectures) {
  if (!driver()) return "no NVIDIA driver is installed (libcuda.so.1 was not found)";
  const int status = DRIVER_STATUS(cuInit, 0U);
  if (status != kSuccess && status != kNoDevice) {
    return fmt::format("the NVIDIA driver did not start (CUDA error {}); see what nvidia-smi says", status);
  }
  if (card_count() == 0) return "the NVIDIA driver sees no card; check nvidia-smi and CUDA_VISIBLE_DEVICES";
  std::set<int> all;
  for (int card = 0; card < card_count(); ++card) all.insert(card_size(card).architecture);
  std::string wanted;
  for (const int architecture : all)
    wanted += (wanted.empty() ? "sm_" : ",sm_") + std::to_string(architecture);
  for (int card = 0; card < card_count(); ++card) {
    if (has_image(architectures, card)) continue;
    return fmt::format("this program was built for {} and {} is {}; rebuild with 'make GPU_ARCH={}'",
                       architectures, card_count() > 1 ? fmt::format("card {}", card) : "the card",
                       card_name(card), wanted);
  }
  for (int card = 0; card < card_count(); ++card) {
    if (attribute(card, kComputeMode) == 0) continue;
    return fmt::format(
        "card {} takes one process at a time, and OpenMP opens every card that it sees; give each process "
        "its own in CUDA_VISIBLE_DEVICES",
        card);
  }
  if (!dlopen("libcuda.so", RTLD_LAZY)) {
    return "the OpenMP runtime opens libcuda.so, and only libcuda.so.1 exists; make a link of that name in a "
           "folder on LD_LIBRARY_PATH";
  }
  return fmt::format("the OpenMP runtime rejected this program's code for {}; see what 'make config' says",
                     card_name(0));
}

}  // namespace pragmanet::nvidia
