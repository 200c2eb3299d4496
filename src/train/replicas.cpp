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
  double floats = (training ? 3.0 : 1.0) * model.graph.flat_size();
  for (const TensorSpec& tensor : model.graph.tensors())
    floats += (training ? 2.0 : 1.0) * tensor.shape.size();
  require_memory(model, execution, training, floats * sizeof(float));
}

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
  replicas_.clear();
  require_room_for(model_, execution, training);
  for (Index rank = 0; rank < count; ++rank) {
    replicas_.push_back(std::make_unique<Replica>(model_, execution, rank, slices));
    if (rank == 0) require_memory(model_, execution, training, front().bytes());
  }
  workers_.run([&](Index rank) {
    const Device& device = replicas_[rank]->home();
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
