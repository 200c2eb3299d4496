#include "backend/ceilings.hpp"

#include <algorithm>
#include <cmath>

#include "backend/loops/backend.hpp"
#include "backend/step.hpp"
#include "backend/tuned/cpu/backend.hpp"
#include "backend/tuned/gpu/backend.hpp"
#include "device/host/host.hpp"
#include "device/memory.hpp"
#include "device/queue.hpp"
#include "device/stopwatch.hpp"

namespace pragmanet {
namespace {

constexpr double kLongEnoughMs = 5;  // To dwarf a launch.
constexpr Index kLargestStream = 1 << 30;

double least_ms(int attempts, const std::function<void()>& work) {
  double least = 0;
  for (int attempt = 0; attempt < attempts; ++attempt) {
    const Stopwatch watch;
    work();
    least = attempt == 0 ? watch.elapsed() : std::min(least, watch.elapsed());
  }
  return least;
}

double best_gflops(int attempts, const Spinner& spinner) {
  double best = 0;
  for (int attempt = 0; attempt < attempts; ++attempt) best = std::max(best, spinner.gflops());
  return best;
}

/// The arrays grow until they are several times the largest cache, a sweep is slow, or there is no room.
double best_gbs(int attempts, const Device& device) {
  const bool gpu = device.kind == Device::Kind::gpu;
  const Index wanted =
      gpu ? kLargestStream : std::clamp<Index>(4 * largest_cache_bytes(), 64 << 20, kLargestStream);
  double gbs = 0, ms = 0;
  for (Index bytes = wanted / 64; bytes <= wanted && ms < 4 * kLongEnoughMs; bytes *= 8) {
    const Index count =
        bytes / bytes_of<float>(2) - 544;  // No power of two, or x and y would share cache sets.
    Buffer arrays;
    try {
      if (!gpu) require_host_memory(bytes, "measuring the memory");
      arrays = Buffer(device, bytes);
    } catch (const Error&) {
      break;
    }
    float* const x = arrays.data<float>();
    for (float* array : {x, x + count}) fill_zeros(device.id, array, count);
    ms = least_ms(attempts, [&] { loops::stream(device.id, count, x, x + count); });
    gbs = bytes_of<float>(3 * count) / ms / 1e6;
  }
  return gbs;
}

}  // namespace

Spinner::Spinner(std::function<double(Index)> spin) : spin_(std::move(spin)) {
  if (spin_(rounds_) == 0) return;
  constexpr double kMeasurableMs = kLongEnoughMs / 8;
  double ms = 0;
  while ((ms = least_ms(2, [&] { spin_(rounds_); })) < kMeasurableMs) rounds_ *= 2;
  rounds_ = static_cast<Index>(std::ceil(rounds_ * kLongEnoughMs / ms));
}

double Spinner::gflops() const {
  const Stopwatch watch;
  const double operations = spin_(rounds_);
  return operations > 0 ? operations / watch.elapsed() / 1e6 : 0;
}

Spinner spinner_for(const Device& device) {
  if (device.kind != Device::Kind::gpu)
    return Spinner([](Index rounds) { return cpu::spin(cpu::chosen_tiles().spin, rounds); });
  return Spinner([id = device.id, sink = Buffer(device, sizeof(float))](Index rounds) {
    return loops::spin(id, rounds, sink.data<float>());
  });
}

Ceilings measure_ceilings(const Device& device, int attempts) {
  Ceilings ceilings{best_gflops(attempts, spinner_for(device))};
  if (device.kind == Device::Kind::gpu) {
    const Buffer sink(device, sizeof(float));
    const auto tensor_cores = [&](Precision precision) {
      return best_gflops(attempts, Spinner([&](Index rounds) {
                           return gpu::spin_tensor_cores(device, precision, rounds, sink.data<float>());
                         }));
    };
    ceilings.tf32_gflops = tensor_cores(Precision::tf32);
    ceilings.bf16_gflops = tensor_cores(Precision::bf16);
  } else if (const auto units = cpu::bf16_units(); device.is_host() && !units.empty()) {
    const Spinner spinner([&](Index rounds) { return cpu::spin(units.front()->spin, rounds); });
    // The kernels that stay in fp32 can outrun a slow unit.
    ceilings.bf16_gflops = std::max(ceilings.fma_gflops, best_gflops(attempts, spinner));
  }
  ceilings.memory_gbs = best_gbs(attempts, device);
  constexpr int kLaunches = 10;
  const double launches_ms = least_ms(attempts, [&] {
    for (int i = 0; i < kLaunches; ++i) run_queued(device, [&] { loops::do_nothing(device.id); });
  });
  ceilings.launch_us = 1000 * launches_ms / kLaunches;
  return ceilings;
}

}  // namespace pragmanet
