#pragma once

#include <memory>
#include <vector>

#include "train/events.hpp"
#include "train/replicas/other_ranks.hpp"
#include "train/replicas/replica.hpp"
#include "train/replicas/workers.hpp"

namespace pragmanet {

/// Refuses a model whose weights and one sample's largest tensor don't fit. It comes before the first weights
/// are made, and before planning, which builds tables as large as a sample.
void require_room_for(const Model& model, const Execution& execution, bool training);

/// A model on this rank's devices. Those of all ranks cooperate on each batch and hold identical weights, so
/// whatever isn't const is collective.
class Replicas {
 public:
  /// Halves the slices until a device has room, and refuses, with the size, a job that can't fit at all.
  /// Weights come afterwards.
  Replicas(const Model& model, Execution execution, const Workload& workload);

  /// All get rank 0's. New weights start the optimizer afresh.
  void set_weights(const std::vector<float>& weights);
  void set_optimizer_state(OptimizerState state);
  std::vector<float> weights() const { return front().weights(); }

  /// Plans again if other layers were frozen before, and then starts the optimizer afresh.
  void freeze(const std::vector<bool>& frozen);

  /// They must outlive their use.
  void set_training_samples(const Samples& samples);

  /// The batches, which are positions in the order, must then be stepped through in turn.
  void begin_epoch(const std::vector<std::int32_t>& order, const std::vector<Range>& batches,
                   Index epoch = 0);

  /// The result lasts until the next. Without a rate, it leaves the gradient on every device for `update`.
  const StepResult& step(Range batch, Index step, std::optional<double> rate);
  void update(double rate);

  // Of the flat buffers, from `first` on, on this rank alone. The optimizer goes on.
  void change_weights(Index first, const std::vector<float>& values);
  void change_gradients(Index first, const std::vector<float>& values);

  /// Until the next step, `score` and `weights_to_keep` take any average of the weights. They also take batch
  /// norm's statistics over these batches, since the running ones trail the weights, by far in a short run.
  void settle(const std::vector<std::int32_t>& order, const std::vector<Range>& batches, Index step);
  std::vector<float> weights_to_keep() const;

  /// Each device calls the scorer for its own share, perhaps at the same time. Returns this rank's samples.
  Range score(const Samples& samples, const Scorer& scorer);

  const Model& model() const { return model_; }
  const Replica& front() const { return *replicas_.front(); }

 private:
  void plan();
  void place(const Workload& slices);
  void require_same_plan() const;
  Range share_of(Range samples, Index number) const;
  double mean_loss(Index samples);
  double weight_of(Range batch) const;
  void measure_statistics(const std::vector<std::int32_t>& order, const std::vector<Range>& batches,
                          Index step);

  /// work(number) on each device, while it has the settled weights.
  void while_settled(const std::function<void(Index)>& work);

  const Model& model_;
  Execution execution_;
  Workload workload_;
  std::vector<bool> frozen_;
  std::vector<float> settled_;         // The end of the flat buffer, as far as it differs.
  std::vector<float> sample_weights_;  // By position in the epoch, if the classes have weights.
  const Samples* training_samples_ = nullptr;
  std::vector<std::unique_ptr<Replica>> replicas_;
  Workers workers_;
  Track whole_;
  StepResult result_;
  std::optional<OtherRanks> other_ranks_;
  std::optional<Exchange> exchange_;  // It ends before the memory that it works on.
};

}  // namespace pragmanet
