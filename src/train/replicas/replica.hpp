#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "nn/model.hpp"
#include "nn/network.hpp"
#include "nn/optimizer.hpp"
#include "train/execution.hpp"
#include "train/feed/feed.hpp"
#include "train/replicas/exchange.hpp"

namespace pragmanet {

/// Told what a network makes of a sample. `target` is empty if there are classes.
using Scorer = std::function<void(Index sample, std::span<const float> output, std::span<const float> target,
                                  float loss)>;

/// One device's copy of a model. It is planned when made, and takes its memory in `allocate`.
class Replica {
 public:
  using Peers = std::span<const std::unique_ptr<Replica>>;

  /// It is at `number` among the execution's replicas.
  Replica(const Model& model, const Execution& execution, Index number, const Workload& slices,
          const std::vector<bool>& frozen);

  /// Its queue may still use its memory.
  ~Replica() { queue_.reset(); }

  Index bytes() const { return arena_.bytes(); }
  void allocate();

  /// Also forgets the optimizer's state.
  void set_weights(const std::vector<float>& weights);
  std::vector<float> weights() const;
  void set_optimizer_state(const OptimizerState& state);
  OptimizerState optimizer_state() const;
  /// Empty unless the recipe keeps one.
  std::vector<float> average() const { return fetch(average_); }
  const Buffer& memory() const { return memory_; }
  float* gradients() const { return floats(gradients_); }

  /// Of the flat buffer, from `first` on. Returns what was there.
  std::vector<float> swap_weights(Index first, const std::vector<float>& values);

  void set_training_samples(const Samples& samples) {
    feed_.emplace(home_, samples, model_, slices_.training, true);
  }

  /// The samples of its shares of the coming steps.
  void begin_epoch(std::vector<std::int32_t> sequence, Index epoch) {
    feed_.value().start(std::move(sequence), epoch);
  }

  // The phases of a step. Every replica must return from one before any starts the next. Their
  // work may only be queued until `finish`.

  /// The gradient of the batch's mean loss that is due to `share`. Both are positions in the order. Any
  /// exchange is told as it becomes final. `batch_weight` is as for an Augmenter.
  void compute(Range share, Range batch, Index step, double batch_weight, Exchange* exchange);
  /// Adds up its own part of all the replicas' gradients, in their order; or waits for the whole sum.
  void reduce(Peers peers);
  void reduce(Exchange& exchange);
  /// Fetches the other parts from any peers.
  void collect(Peers peers);
  void update(double rate);

  void finish();

  /// The sum over its share, in the latest finished step.
  double loss() const;

  void score(const Samples& samples, Range share, const Scorer& scorer);

  const Device& home() const { return home_; }
  const Backend& backend() const { return planner_.preferred(); }
  const std::vector<Timer>& timers() const { return timeline_.timers(); }
  Index slice() const { return training_ ? slices_.training : slices_.inference; }

 private:
  static constexpr Index kAbsent = -1;

  float* floats(Index offset) const {
    return offset == kAbsent ? nullptr : array_at<float>(memory_.data(), offset);
  }
  std::vector<float> fetch(Index offset) const {
    return download(home_, floats(offset), offset == kAbsent ? 0 : model_.graph.flat_size());
  }
  void forward(Network& network, Slice slice);
  Range part_of(Index number, Peers peers) const;

  const Model& model_;
  Device home_;
  Index number_;
  bool has_peers_;
  Workload slices_;
  std::optional<Graph> soft_graph_;  // For training, if the recipe needs it.
  Planner planner_;
  std::optional<Planner> home_planner_;  // If the tensors don't live on the device.
  Gather gather_;
  Planned<StepKernel<LossCall>> sum_losses_;
  Planned<StepKernel<ReduceCall>> sum_parts_;
  std::unique_ptr<Queue> queue_;
  Queue::Event computed_, reduced_;  // For the peers' queues.
  Timeline timeline_, untimed_;
  std::optional<Network> training_, inference_;  // They take turns in one stretch of memory.
  const Network* last_user_ = nullptr;           // Of that memory, since the weights last changed.
  std::optional<Optimizer> optimizer_;
  Index gather_timer_ = 0, untimed_gather_ = 0, loss_timer_ = 0, reduce_timer_ = 0;

  Arena arena_;
  Index weights_ = 0, gradients_ = kAbsent, velocity_ = kAbsent, squares_ = kAbsent, average_ = kAbsent,
        parts_ = 0, loss_sums_ = 0, tensors_ = 0;
  Buffer memory_;
  std::optional<Feed> feed_;
  Index updates_ = 0;
  Buffer loss_on_host_;
};

}  // namespace pragmanet
