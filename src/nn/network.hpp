#pragma once

#include <vector>

#include "backend/planner.hpp"
#include "device/memory.hpp"
#include "nn/graph.hpp"
#include "nn/timing.hpp"

namespace pragmanet {

/// The most samples that go through the network at a time, so that memory doesn't grow with the batch.
Index largest_slice(const Graph& graph, const Device& device);

/// Which samples are going through, and in which step.
struct Slice {
  Index samples = 0;
  Index batch = 0;
  bool first = true;
  std::uint64_t seed = 0;
  Index step = 0;
  Index first_sample = 0;
};

/// A graph's kernels and tensors on one device. It is planned first and given its memory afterwards, so
/// the size is known before anything large is allocated.
class Network {
 public:
  struct Options {
    Index slice = 1;
    bool fuse = false;
    bool training = false;
  };

  Network(const Graph& graph, const Planner& planner, const Options& options, Timeline& timeline);

  Index bytes() const { return arena_.bytes(); }

  /// `memory` holds bytes(). `weights` and `gradients` are flat buffers; inference needs no gradients.
  void bind(std::byte* memory, float* weights, float* gradients);

  /// From the images and labels to the probabilities and losses.
  void forward(const Slice& slice);

  /// From the loss to the gradient of every parameter, after `forward` of the same slice.
  void backward();

  template <class T>
  T* tensor(Index id) const {
    return array_at<T>(memory_, places_[id].value);
  }

 private:
  static constexpr Index kNone = -1;

  /// Offsets into the network's memory. A tensor that a fused kernel hides has none.
  struct Place {
    Index value = kNone;
    Index gradient = kNone;
  };

  /// A kernel with all that it is called with.
  struct Stage {
    Planned<Kernel> planned;
    Range layers;
    Index state = 0;
    Index forward_timer = kNone, weight_timer = kNone, data_timer = kNone;
    Call call;
  };

  void plan_kernels(const Planner& planner, const Options& options);
  void plan_memory(Index slice);
  void add_timers(bool training);

  const Graph& graph_;
  Timeline& timeline_;
  std::vector<bool> has_gradient_;  // For each tensor.
  std::vector<Stage> stages_;
  Arena arena_;
  std::vector<Place> places_;
  Index workspace_ = 0;
  std::byte* memory_ = nullptr;
};

}  // namespace pragmanet
