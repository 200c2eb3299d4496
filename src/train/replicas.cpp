#include "train/replicas.hpp"

#include "core/error.hpp"
#include "core/text.hpp"
#include "device/host.hpp"

namespace pragmanet {
namespace {

/// Weights and one sample's tensors. Planning builds tables as large as a sample, so this is checked first.
double least_bytes(const Graph& graph, bool training) {
  double floats = (training ? 3.0 : 1.0) * graph.flat_size();
  for (const TensorSpec& tensor : graph.tensors()) floats += (training ? 2.0 : 1.0) * tensor.shape.size();
  return floats * sizeof(float);
}

}  // namespace

Replicas::Replicas(const Model& model, const Execution& execution, const Workload& workload)
    : model_(model), workers_(std::ssize(execution.devices), !execution.devices.front().is_host()) {
  const Index count = std::ssize(execution.devices);
  const Workload share{ceil_div(workload.training, count), ceil_div(workload.inference, count),
                       workload.image_bytes};
  const Index wanted = std::min(std::max(share.training, share.inference),
                                largest_slice(model.graph, execution.devices.front()));
  for (Index slice = wanted;; slice = ceil_div(slice, 2)) {
    try {
      place(execution,
            {std::min(share.training, slice), std::min(share.inference, slice), share.image_bytes});
      if (slice < wanted)
        notice(fmt::format("memory is short, so slices have {} samples and not {}", slice, wanted));
      break;
    } catch (const OutOfMemory&) {
      if (slice == 1) throw;
    }
  }
  for (const auto& replica : replicas_) result_.devices.push_back({.timers = replica->timers()});
}

void Replicas::place(const Execution& execution, const Workload& slices) {
  const Index count = std::ssize(execution.devices);
  const bool training = slices.training > 0;
  const auto require_memory = [&](double bytes_each) {
    if (execution.devices.front().kind == Device::Kind::gpu) return;
    require_host_memory(bytes_each * count, fmt::format("{} {} on {}", training ? "training" : "running",
                                                        model_.name, counted(count, "device")));
  };
  replicas_.clear();
  require_memory(least_bytes(model_.graph, training));
  for (Index rank = 0; rank < count; ++rank) {
    replicas_.push_back(std::make_unique<Replica>(model_, execution, rank, slices));
    if (rank == 0) require_memory(front().bytes());
  }
  workers_.run([&](Index rank) {
    const Device& device = execution.devices[rank];
    const Buffer room_for_images(device, device.is_host() ? 0 : slices.image_bytes);
    replicas_[rank]->allocate();
  });
}

void Replicas::set_weights(const std::vector<float>& weights) {
  workers_.run([&](Index rank) { replicas_[rank]->set_weights(weights); });
}

void Replicas::set_training_images(const Images& images) {
  workers_.run([&](Index rank) { replicas_[rank]->set_training_images(images); });
}

void Replicas::set_order(const std::vector<std::int32_t>& order) {
  workers_.run([&](Index rank) { replicas_[rank]->set_order(order); });
}

const StepResult& Replicas::step(Range batch, Index step, double rate) {
  const Index count = std::ssize(replicas_);
  for (Index rank = 0; rank < count; ++rank) {
    result_.devices[rank].images = batch.part(rank, count).size();
    result_.devices[rank].ms = 0;
  }
  const auto phase = [&](const auto& work) {
    workers_.run([&](Index rank) {
      const Stopwatch watch;
      work(*replicas_[rank], rank);
      result_.devices[rank].ms += watch.elapsed();
    });
  };
  const Stopwatch watch;
  phase([&](Replica& replica, Index rank) { replica.compute(batch.part(rank, count), batch, step); });
  if (count > 1) phase([&](Replica& replica, Index) { replica.reduce(replicas_); });
  phase([&](Replica& replica, Index) { replica.update(replicas_, rate); });
  result_.ms = watch.elapsed();

  result_.images = batch.size();
  result_.loss = 0;
  for (const auto& replica : replicas_) result_.loss += replica->loss() / batch.size();
  return result_;
}

Scores Replicas::score(const Images& images) {
  require_host_memory(1.0 * images.size() * bytes_of<float>(model_.classes() + 1),
                      "scoring " + counted(images.size(), "image"));
  Scores scores{std::vector<float>(images.size() * model_.classes()), std::vector<float>(images.size())};
  workers_.run([&](Index rank) {
    replicas_[rank]->score(images, Range{0, images.size()}.part(rank, std::ssize(replicas_)), scores);
  });
  return scores;
}

}  // namespace pragmanet
