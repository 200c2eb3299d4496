#include "device/nvidia/card.hpp"

#include <algorithm>
#include <array>
#include <string>

#include "core/index.hpp"
#include "device/nvidia/driver.hpp"

namespace pragmanet::nvidia {
namespace {

constexpr int kLoopThreads = 128;                  // As in LLVM's runtime.
constexpr Index kLoopTeamsPerMultiprocessor = 32;  // Two waves of them. A longer loop goes round again.

enum Word : std::uint8_t { kFunction, kTeams, kThreads, kDynamicBytes, kFirstArgument };

/// A kernel that takes more arguments than we thought gets zeros, and not what lies beyond the list.
constexpr std::size_t kMostArguments = 64;

void launch(void* function, void* stream, const std::vector<std::uint64_t>& words) {
  static constexpr std::uint64_t kZero = 0;
  std::array<const void*, kMostArguments> arguments;
  for (std::size_t i = 0; i < kMostArguments; ++i)
    arguments[i] = kFirstArgument + i < words.size() ? &words[kFirstArgument + i] : &kZero;
  const auto size = [&](Word which) { return static_cast<unsigned>(words[which]); };
  DRIVER(cuLaunchKernel, function, size(kTeams), 1U, 1U, size(kThreads), 1U, 1U, size(kDynamicBytes), stream,
         arguments.data(), nullptr);
}

/// One byte of a variable that the compiler has put beside a kernel.
std::optional<int> byte_of(void* module, const std::string& variable, std::uint64_t offset) {
  std::uint64_t address = 0;
  std::size_t bytes = 0;
  if (DRIVER_STATUS(cuModuleGetGlobal_v2, &address, &bytes, module, variable.c_str()) != kSuccess ||
      offset >= bytes)
    return std::nullopt;
  std::uint8_t value = 0;
  DRIVER(cuMemcpyDtoH_v2, &value, address + offset, sizeof value);
  return value;
}

}  // namespace

Card::Card(int number) : number_(number), multiprocessors_(card_size(number).multiprocessors) {
  constexpr unsigned kNonBlocking = 1;
  DRIVER(cuDevicePrimaryCtxRetain, &context_, number);
  make_current();
  DRIVER(cuStreamCreate, &stream_, kNonBlocking);
}

void Card::make_current() const { DRIVER(cuCtxSetCurrent, context_); }

void Card::reach_peers() const {
  make_current();
  for (int peer = 0; peer < card_count(); ++peer) {
    int can = 0;
    void* context = nullptr;
    if (peer != number_) DRIVER(cuDeviceCanAccessPeer, &can, number_, peer);
    if (!can) continue;
    DRIVER(cuDevicePrimaryCtxRetain, &context, peer);
    DRIVER_STATUS(cuCtxEnablePeerAccess, context,
                  0U);  // It may be on already. Without it, copies pass through the host.
  }
}

void* Card::module_of(const Region& region) {
  if (region.images.empty()) return nullptr;
  void*& module = modules_[region.images.front()];
  // The driver refuses the images of other architectures.
  for (auto image = region.images.begin(); !module && image != region.images.end(); ++image) {
    if (DRIVER_STATUS(cuModuleLoadData, &module, *image) != kSuccess) module = nullptr;
  }
  return module;
}

Card::Kernel Card::load(const Region& region) {
  constexpr int kSpmd = 2, kMostThreads = 0;
  make_current();
  void* const module = module_of(region);
  if (!module) return {};
  // LLVM 18 moved a kernel's mode into its environment, and gave it a hidden argument.
  const std::string name = region.kernel;
  const std::optional<int> mode = byte_of(module, name + "_kernel_environment", 2);
  if ((mode ? mode : byte_of(module, name + "_exec_mode", 0)) != kSpmd) return {};
  Kernel kernel{.has_environment = mode.has_value()};
  DRIVER(cuModuleGetFunction, &kernel.function, module, region.kernel);
  DRIVER(cuFuncGetAttribute, &kernel.most_threads, kMostThreads, kernel.function);
  return kernel;
}

std::optional<Command> Card::launch_of(const Region& region, unsigned shared_bytes) {
  constexpr int kMostDynamicBytes = 8;
  constexpr std::uint64_t kNoTeamsReduction = ~std::uint64_t{0};
  if (!region.kernel || region.device != number_ || region.arguments.size() >= kMostArguments)
    return std::nullopt;
  if (!kernels_.contains(region.kernel)) kernels_[region.kernel] = load(region);
  Kernel& kernel = kernels_[region.kernel];
  if (!kernel.function || region.threads > kernel.most_threads) return std::nullopt;
  if (shared_bytes > kernel.shared_bytes) {
    DRIVER(cuFuncSetAttribute, kernel.function, kMostDynamicBytes, shared_bytes);
    kernel.shared_bytes = shared_bytes;
  }

  const int threads = region.threads > 0 ? region.threads : std::min(kLoopThreads, kernel.most_threads);
  const Index teams = region.teams != 0 ? std::max(region.teams, 1)
                                        : std::clamp<Index>(ceil_div(region.iterations, threads), 1,
                                                            kLoopTeamsPerMultiprocessor * multiprocessors_);
  Command command{{reinterpret_cast<std::uint64_t>(kernel.function), static_cast<std::uint64_t>(teams),
                   static_cast<std::uint64_t>(threads), shared_bytes},
                  [function = kernel.function, stream = stream_](const Command& own) {
                    launch(function, stream, own.words);
                  }};
  if (kernel.has_environment && !region.lists_environment) command.words.push_back(kNoTeamsReduction);
  command.words.insert(command.words.end(), region.arguments.begin(), region.arguments.end());
  return command;
}

}  // namespace pragmanet::nvidia
