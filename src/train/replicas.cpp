#include "train/replicas.hpp"

#include "core/error.hpp"
#include "core/text.hpp"
#include "device/host.hpp"

namespace pragmanet {
namespace {

void require_memory(const Model& model, const Execution& execution, bool training, double bytes_each) {
  if (execution.home(0).kind == Device::Kind::gpu) return;
  const Index count = std::ssize(execution.devices);
  require_host_memory(bytes_each * count, fmt::format("{} {} on {}", training ? "training" : "running",
                                                      model.name, counted(count, "device")));
}

}  // namespace

void require_room_for(const Model& model, const Execution& execution, bool training) {
  const double floats = (training ? 3.0 : 1.0) * model.graph.flat_size();
  Index largest = 0;
  for (const TensorSpec& tensor : model.graph.tensors()) largest = std::max(largest, tensor.shape.size());
  require_memory(model, execution, training, (floats + (training ? 2.0 : 1.0) * largest) * sizeof(float));
}

Replicas::Replicas(const Model& model, Execution execution, const Workload& workload)
    : model_(model),
      execution_(std::move(execution)),
      workload_(workload),
      frozen_(model.recipe.frozen_in(0, model.graph)),
      workers_(std::ssize(execution_.devices), !execution_.devices.front().is_host()) {
  plan();
}

void Replicas::plan() {
  const Index count = std::ssize(execution_.devices);
  const Workload share{ceil_div(workload_.training, count), ceil_div(workload_.inference, count),
                       workload_.data_bytes};
  const Index wanted = std::min(std::max(share.training, share.inference),
                                largest_slice(model_.graph, execution_.devices.front()));
  const bool whole = model_.graph.has_batch_norm();
  for (Index slice = wanted;; slice = ceil_div(slice, 2)) {
    try {
      place({whole ? share.training : std::min(share.training, slice), std::min(share.inference, slice),
             share.data_bytes});
      if (slice < wanted)
        notice(fmt::format("memory is short, so slices have {} samples and not {}", slice, wanted));
      break;
    } catch (const OutOfMemory& error) {
      if (whole && share.training > 1)
        throw Error("{}. Batch norm takes a device's {} samples at once, so a smaller --batch would help",
                    error.what(), share.training);
      if (slice == 1) throw;
    }
  }
  result_.devices.clear();
  for (const auto& replica : replicas_) result_.devices.push_back({.timers = replica->timers()});
}

void Replicas::place(const Workload& slices) {
  const bool training = slices.training > 0;
  replicas_.clear();
  require_room_for(model_, execution_, training);
  for (Index rank = 0; rank < std::ssize(execution_.devices); ++rank) {
    replicas_.push_back(std::make_unique<Replica>(model_, execution_, rank, slices, frozen_));
    if (rank == 0) require_memory(model_, execution_, training, front().bytes());
  }
  workers_.run([&](Index rank) {
    const Device& device = replicas_[rank]->home();
    const Buffer room_for_data(device, device.is_host() ? 0 : slices.data_bytes);
    replicas_[rank]->allocate();
  });
}

void Replicas::freeze(const std::vector<bool>& frozen) {
  if (frozen == frozen_) return;
  frozen_ = frozen;
  const std::vector<float> kept = weights();
  plan();
  set_weights(kept);
  if (training_samples_) set_training_samples(*training_samples_);
}

void Replicas::set_weights(const std::vector<float>& weights) {
  workers_.run([&](Index rank) { replicas_[rank]->set_weights(weights); });
}

void Replicas::set_training_samples(const Samples& samples) {
  training_samples_ = &samples;
  workers_.run([&](Index rank) { replicas_[rank]->set_training_samples(samples); });
}

void Replicas::begin_epoch(const std::vector<std::int32_t>& order, const std::vector<Range>& batches) {
  workers_.run([&](Index rank) {
    std::vector<std::int32_t> sequence;
    for (const Range& batch : batches) {
      const Range share = batch.part(rank, std::ssize(replicas_));
      sequence.insert(sequence.end(), order.begin() + share.begin, order.begin() + share.end);
    }
    replicas_[rank]->begin_epoch(std::move(sequence));
  });
}

const StepResult& Replicas::step(Range batch, Index step, double rate) {
  const Index count = std::ssize(replicas_);
  for (Index rank = 0; rank < count; ++rank) {
    result_.devices[rank].images = batch.part(rank, count).size();
    result_.devices[rank].ms = 0;
    result_.devices[rank].track.clear();
  }
  const auto phase = [&](const char* name, const auto& work) {
    workers_.run([&](Index rank) {
      DeviceStep& device = result_.devices[rank];
      const Recording recording(device.track);
      device.ms += record({name, Span::Kind::phase}, [&] { work(*replicas_[rank], rank); });
    });
  };
  whole_.clear();
  const Recording recording(whole_);
  record({"step", Span::Kind::step}, [&] {
    phase("compute",
          [&](Replica& replica, Index rank) { replica.compute(batch.part(rank, count), batch, step); });
    if (count > 1) phase("reduce", [&](Replica& replica, Index) { replica.reduce(replicas_); });
    phase("update", [&](Replica& replica, Index) { replica.update(replicas_, rate); });
  });

  result_.ns = whole_.front().ns;
  result_.images = batch.size();
  result_.loss = 0;
  for (const auto& replica : replicas_) result_.loss += replica->loss() / batch.size();
  return result_;
}

void Replicas::score(const Samples& samples, const Scorer& scorer) {
  workers_.run([&](Index rank) {
    replicas_[rank]->score(samples, Range{0, samples.count}.part(rank, std::ssize(replicas_)), scorer);
  });
}

}  // namespace pragmanet
