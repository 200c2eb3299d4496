// The way that gradients take between ranks.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "core/index.hpp"
#include "device/device.hpp"

namespace pragmanet::cluster {

/// Floats that are summed at a time: enough to fill a link, and few enough to leave little for a step's end.
inline constexpr Index kBucket = 1 << 20;

class Link {
 public:
  /// Called while the link waits, which it gives up on false.
  using Pause = std::function<bool()>;

  virtual ~Link() = default;
  virtual std::string name() const = 0;

  /// This rank has a bucket on each of its devices. Each gets the sum over all devices of all ranks.
  virtual void sum(std::span<float* const> buckets, Index count, const Pause& pause) = 0;
};

/// For memory that a link was using when it gave up, and that a transfer may still reach.
template <class Owner>
void keep_for_good(Owner memory) {
  static auto* const kept = new std::vector<Owner>;
  kept->push_back(std::move(memory));
}

enum class Reduction : std::uint8_t { automatic, mpi, nccl };

/// Collective. `devices` are where this rank's gradients lie. Says which link it chose, and why.
std::shared_ptr<Link> connect(const std::vector<Device>& devices, Reduction wanted);

/// What the NCCL plug-in offers.
struct Nccl {
  std::string (*bus_address)(int card);
  std::string (*new_ticket)();
  /// Collective. Every rank has as many cards, and rank 0's ticket.
  std::shared_ptr<Link> (*connect)(const std::vector<Device>& cards, int rank, int ranks,
                                   const std::string& ticket);
};

}  // namespace pragmanet::cluster
