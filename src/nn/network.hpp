#pragma once

#include <functional>
#include <vector>

#include "backend/planner.hpp"
#include "device/memory.hpp"
#include "nn/graph.hpp"
#include "nn/memory_plan.hpp"
#include "nn/timing.hpp"

namespace pragmanet {

/// The most samples that go through the network at a time, so that memory doesn't grow with the batch. Batch
/// norm in training takes no notice of it.
Index largest_slice(const Graph& graph, const Device& device);

/// Which samples are going through, and in which step.
struct Slice {
  Index samples = 0;
  Index batch = 0;
  bool first = true;
  std::uint64_t seed = 0;
  Index step = 0;
  Index first_sample = 0;
  bool same_weights = false;  ///< As for the last slice, and nothing else has used the memory since.
};

/// A graph's kernels and tensors on one device. It is planned first and given its memory afterwards, so
/// the size is known before anything large is allocated.
class Network {
 public:
  struct Options {
    Index slice = 1;
    bool fuse = false;
    bool training = false;
    std::vector<bool> frozen;  ///< For each layer, in training.
    Scalar scalar = Scalar::float32;
    /// The loss is the caller's, who reads the graph's scores and, before `backward`, writes their gradient.
    bool without_loss = false;
    bool input_gradient = false;
  };

  Network(const Graph& graph, const Planner& planner, const Options& options, Timeline& timeline);

  Index bytes() const { return bytes_; }

  /// `memory` holds bytes(). `weights` and `gradients` are flat buffers; inference needs no gradients.
  void bind(std::byte* memory, float* weights, float* gradients);

  /// From the input and the truth to the predictions and losses, all of which stay until the next slice.
  void forward(const Slice& slice);

  /// From the loss to the gradient of every parameter, after `forward` of the same slice.
  /// on_final(end) is told each time that the flat gradient has been queued up to a further end.
  void backward(const std::function<void(Index)>& on_final = {});

  template <class T>
  T* tensor(Index id) const {
    return array_at<T>(memory_, plan_.offset(arrays_[id].value));
  }

  /// Only the scores and the input have one that lasts.
  float* gradient(Index id) const { return array_at<float>(memory_, plan_.offset(arrays_[id].gradient)); }

 private:
  static constexpr Index kNone = -1;

  /// Numbers in the memory plan. A tensor that a fused kernel hides has none.
  struct Arrays {
    Index value = kNone;
    Index gradient = kNone;
    Scalar scalar;
  };

  /// A kernel with all that it is called with.
  struct Stage {
    Planned<> planned;
    Request request;
    Range layers;
    Index state = 0;
    Index forward_timer = kNone, weight_timer = kNone, data_timer = kNone;
    Call call;
  };

  void plan_kernels(const Planner& planner, const Options& options);
  void plan_memory(const Options& options);
  void add_timers();

  const Graph& graph_;
  Timeline& timeline_;
  std::vector<Stage> stages_;
  MemoryPlan plan_;
  std::vector<Arrays> arrays_;  // For each tensor.
  Index workspace_ = 0, bytes_ = 0;
  std::byte* memory_ = nullptr;
};

}  // namespace pragmanet
