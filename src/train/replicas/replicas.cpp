#include "train/replicas/replicas.hpp"

#include <cmath>
#include <numeric>

#include "cluster/cluster.hpp"
#include "core/error.hpp"
#include "core/json.hpp"
#include "core/text.hpp"
#include "device/host/host.hpp"
#include "train/identity.hpp"

namespace pragmanet {
namespace {

void require_memory(const Model& model, const Execution& execution, bool training, double bytes_each) {
  if (execution.home(0).kind == Device::Kind::gpu) return;
  const Index count = std::ssize(execution.devices);
  require_host_memory(bytes_each * count, fmt::format("{} {} on {}", training ? "training" : "running",
                                                      model.name, counted(count, "device")));
  if (bytes_each * count > cluster::memory_share()) {
    throw Error("{} needs {} of memory on each rank, but a rank's share is {}; start fewer on a node",
                model.name, byte_size(bytes_each * count), byte_size(cluster::memory_share()));
  }
}

/// Collective. Returns whether this rank had chosen otherwise.
bool adopt_the_roots_tiles(Tuning* tuning) {
  if (!tuning || cluster::place().size == 1) return false;
  std::string text = json_text(nlohmann::json(tuning->used));
  cluster::broadcast(text);
  TileChoices roots = nlohmann::json::parse(text);
  roots.merge(TileChoices(tuning->used));
  return std::exchange(tuning->used, roots) != roots;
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
      workers_(execution_.devices) {
  plan();
  if (execution_.link) exchange_.emplace(*execution_.link, model.graph.flat_size());
}

void Replicas::plan() {
  const Index count = std::ssize(execution_.devices) * cluster::place().size;
  const Workload share{ceil_div(workload_.training, count), ceil_div(workload_.inference, count),
                       workload_.data_bytes};
  const Index wanted = std::min(std::max(share.training, share.inference),
                                largest_slice(model_.graph, execution_.devices.front()));
  const bool whole = model_.graph.has_batch_norm() && !execution_.inference;
  Workload slices;
  for (Index slice = wanted;; slice = ceil_div(slice, 2)) {
    try {
      slices = {whole ? share.training : std::min(share.training, slice), std::min(share.inference, slice),
                share.data_bytes};
      place(slices);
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
  require_same_plan();
  if (adopt_the_roots_tiles(execution_.options.tuning.get())) place(slices);
  if (execution_.link) other_ranks_.emplace(execution_.traced);
}

void Replicas::require_same_plan() const {
  require_same_on_all_ranks({{"number of devices", std::to_string(replicas_.size())},
                             {"number of parameters", std::to_string(model_.graph.parameter_count())},
                             {"kind of device", execution_.on_gpu() ? "a GPU" : "a processor"},
                             {"back end", front().backend().name()},
                             {"number of kernels", std::to_string(front().timers().size())}});
}

void Replicas::place(const Workload& slices) {
  const bool training = slices.training > 0 && !execution_.inference;
  replicas_.clear();
  require_room_for(model_, execution_, training);
  for (Index number = 0; number < std::ssize(execution_.devices); ++number) {
    const std::optional<CoreGroup::Inside> inside =
        workers_.enter(number);  // Scratch is planned for its threads.
    replicas_.push_back(std::make_unique<Replica>(model_, execution_, number, slices, frozen_));
    if (number == 0) require_memory(model_, execution_, training, front().bytes());
  }
  workers_.run([&](Index number) {
    const Device& device = replicas_[number]->home();
    const Buffer room_for_data(device, device.is_host() ? 0 : slices.data_bytes);
    replicas_[number]->allocate();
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
  settled_.clear();
  const bool alone = cluster::place().size == 1;
  std::vector<float> roots = alone ? std::vector<float>{} : weights;
  cluster::broadcast(roots);
  workers_.run([&](Index number) { replicas_[number]->set_weights(alone ? weights : roots); });
}

void Replicas::set_optimizer_state(OptimizerState state) {
  for (std::vector<float>* values : {&state.velocity, &state.squares, &state.average})
    cluster::broadcast(*values);
  state.updates = cluster::each_ranks(state.updates).front();
  workers_.run([&](Index number) { replicas_[number]->set_optimizer_state(state); });
}

Range Replicas::share_of(Range samples, Index number) const {
  const Index count = std::ssize(replicas_);
  return samples.part(cluster::place().rank * count + number, cluster::place().size * count);
}

void Replicas::set_training_samples(const Samples& samples) {
  training_samples_ = &samples;
  workers_.run([&](Index number) { replicas_[number]->set_training_samples(samples); });
}

/// With mixup, a sample's partner lies as far from the batch's end as it does from the start.
void Replicas::begin_epoch(const std::vector<std::int32_t>& order, const std::vector<Range>& batches,
                           Index epoch) {
  if (const std::optional<ClassWeights>& weights = model_.recipe.class_weights) {
    const std::vector<std::int32_t>& labels = training_samples_->labels;
    const std::vector<float> by_class = weights->for_labels(labels, model_.outputs());
    sample_weights_.resize(order.size());
    std::ranges::transform(order, sample_weights_.begin(),
                           [&](Index sample) { return by_class[labels[sample]]; });
  }
  workers_.run([&](Index number) {
    std::vector<std::int32_t> sequence;
    for (const Range& batch : batches) {
      const Range share = share_of(batch, number);
      for (Index position = share.begin; position < share.end; ++position) {
        sequence.push_back(order[position]);
        if (model_.recipe.mixes()) sequence.push_back(order[batch.begin + batch.end - 1 - position]);
      }
    }
    replicas_[number]->begin_epoch(std::move(sequence), epoch);
  });
}

double Replicas::weight_of(Range batch) const {
  if (sample_weights_.empty()) return 1;
  return std::accumulate(sample_weights_.begin() + batch.begin, sample_weights_.begin() + batch.end, 0.0) /
         batch.size();
}

double Replicas::mean_loss(Index samples) {
  double own = 0;
  for (const auto& replica : replicas_) own += replica->loss() / samples;
  const std::vector<double> parts = cluster::each_ranks(own);
  const auto faulty = std::ranges::find_if_not(parts, [](double part) { return std::isfinite(part); });
  result_.faulty_rank = faulty == parts.end() ? 0 : faulty - parts.begin();
  return std::accumulate(parts.begin(), parts.end(), 0.0);
}

const StepResult& Replicas::step(Range batch, Index step, std::optional<double> rate) {
  settled_.clear();
  result_.images = batch.size();
  result_.devices.resize(replicas_.size());
  std::vector<float*> gradients;
  for (Index number = 0; number < std::ssize(replicas_); ++number) {
    DeviceStep& device = result_.devices[number];
    device = {share_of(batch, number).size(), 0, replicas_[number]->timers(),
              std::move(device.track),        0, cluster::place().rank};
    device.track.clear();
    gradients.push_back(replicas_[number]->gradients());
  }
  const auto phase = [&](const char* name, bool is_work, const auto& body) {
    workers_.run([&](Index number) {
      DeviceStep& device = result_.devices[number];
      const Recording recording(device.track);
      const double ms = record({name, Span::Kind::phase}, [&] { body(*replicas_[number], number); });
      if (is_work) device.ms += ms;
    });
  };
  Exchange* const exchange = exchange_ ? &*exchange_ : nullptr;
  const Replica::Peers peers = exchange ? Replica::Peers{} : replicas_;
  double waited_ms = 0;
  whole_.clear();
  const Recording recording(whole_);
  record({"step", Span::Kind::step}, [&] {
    if (exchange) exchange->begin(gradients, front().memory());
    phase("compute", true, [&](Replica& replica, Index number) {
      replica.compute(share_of(batch, number), batch, step, weight_of(batch), exchange);
      if (execution_.inference) replica.finish();
    });
    const Stopwatch watch;
    if (exchange)
      phase("wait for the ranks", false, [&](Replica& replica, Index) { replica.reduce(*exchange); });
    waited_ms = watch.elapsed();
    if (!execution_.inference) {
      if (peers.size() > 1) phase("reduce", true, [&](Replica& replica, Index) { replica.reduce(peers); });
      phase("update", true, [&](Replica& replica, Index) {
        replica.collect(peers);
        if (rate) replica.update(*rate);
        replica.finish();
      });
    }
    result_.loss = mean_loss(batch.size());
  });

  result_.ns = whole_.front().ns;
  const auto bytes_on = [](const Track& track) {
    return std::transform_reduce(track.begin(), track.end(), Index{0}, std::plus{},
                                 std::mem_fn(&Span::bytes));
  };
  for (DeviceStep& device : result_.devices) device.bytes_moved = bytes_on(device.track);
  if (!exchange) return result_;
  result_.devices.front().bytes_moved += bytes_on(exchange->track());
  result_.ranks = {{result_.ns, waited_ms, exchange->track()}};
  other_ranks_.value().add_to(result_);
  return result_;
}

void Replicas::update(double rate) {
  workers_.run([&](Index number) {
    replicas_[number]->update(rate);
    replicas_[number]->finish();
  });
}

void Replicas::change_weights(Index first, const std::vector<float>& values) {
  workers_.run([&](Index number) { replicas_[number]->swap_weights(first, values); });
}

void Replicas::change_gradients(Index first, const std::vector<float>& values) {
  workers_.run([&](Index number) {
    upload(replicas_[number]->home(), replicas_[number]->gradients() + first, values);
  });
}

void Replicas::measure_statistics(const std::vector<std::int32_t>& order, const std::vector<Range>& batches,
                                  Index step) {
  const Graph& graph = model_.graph;
  std::vector<Range> measured;
  for (Index i = 0; i < std::ssize(graph.layers()); ++i) {
    for (const Parameter& parameter : graph.layers()[i].parameters) {
      if (parameter.spec.is_statistic() && !frozen_[i]) measured.push_back(parameter.flat());
    }
  }
  if (measured.empty()) return;
  const Index first = std::ranges::min(measured, {}, &Range::begin).begin, size = graph.flat_size() - first;

  // A statistic's "gradient" is that of the device's samples, times their share of the batch.
  std::vector<double> sums(replicas_.size() * size);
  begin_epoch(order, batches);
  while_settled([&](Index number) {
    Replica& replica = *replicas_[number];
    for (Index turn = 0; const Range& batch : batches) {
      replica.compute(share_of(batch, number), batch, step + turn++, 1, nullptr);
      replica.finish();
      const std::vector<float> own = download(replica.home(), replica.gradients() + first, size);
      for (Index i = 0; i < size; ++i)
        sums[number * size + i] += 1.0 * own[i] * batch.size() / batches.back().end;
    }
  });
  sums = cluster::values_in<double>(cluster::gather_on_all(cluster::bytes_in(std::span(sums))));
  for (Index i = size; i < std::ssize(sums); ++i) sums[i % size] += sums[i];

  if (settled_.empty()) {
    const std::vector<float> running = weights();
    settled_.assign(running.begin() + first, running.end());
  }
  for (const Range& range : measured)
    std::copy_n(&sums[range.begin - first], range.size(), settled_.end() - (graph.flat_size() - range.begin));
}

void Replicas::settle(const std::vector<std::int32_t>& order, const std::vector<Range>& batches, Index step) {
  settled_ = front().average();
  measure_statistics(order, batches, step);
}

void Replicas::while_settled(const std::function<void(Index)>& work) {
  const Index first = model_.graph.flat_size() - std::ssize(settled_);
  workers_.run([&](Index number) {
    if (settled_.empty()) return work(number);
    const std::vector<float> running = replicas_[number]->swap_weights(first, settled_);
    work(number);
    replicas_[number]->swap_weights(first, running);
  });
}

std::vector<float> Replicas::weights_to_keep() const {
  std::vector<float> all = weights();
  std::ranges::copy_backward(settled_, all.end());
  return all;
}

Range Replicas::score(const Samples& samples, const Scorer& scorer) {
  require_same_on_all_ranks({{"number of samples to test on", std::to_string(samples.count)}});
  const Range all{0, samples.count};
  while_settled([&](Index number) { replicas_[number]->score(samples, share_of(all, number), scorer); });
  return {share_of(all, 0).begin, share_of(all, std::ssize(replicas_) - 1).end};
}

}  // namespace pragmanet
