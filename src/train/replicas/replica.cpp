#include "train/replicas/replica.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

namespace pragmanet {
namespace {

/// body(slice) for the fewest near-equal slices of at most `largest`.
template <class Body>
void for_each_slice(Range share, Index largest, const Body& body) {
  const Index count = ceil_div(share.size(), largest);
  for (Index i = 0; i < count; ++i) body(share.part(i, count));
}

/// Of two predictions, from their own cross-entropies.
float loss_of_mean(float a, float b) {
  return std::min(a, b) - std::log((1 + std::exp(-std::abs(a - b))) / 2);
}

}  // namespace

Replica::Replica(const Model& model, const Execution& execution, Index number, const Workload& slices,
                 const std::vector<bool>& frozen)
    : model_(model),
      home_(execution.home(number)),
      number_(number),
      has_peers_(execution.devices.size() > 1),
      slices_(slices),
      planner_(execution.backend, execution.devices[number], execution.options),
      queue_(Queue::make(home_, !execution.timers && !execution.traced)),
      timeline_(execution.timers, queue_.get()),
      untimed_(false, queue_.get()),
      loss_on_host_(Buffer::beside(home_, bytes_of<double>(kLossSums))) {
  const Index flat = model.graph.flat_size(), replicas = std::ssize(execution.devices);
  const Planner& at_home =
      execution.options.map_per_kernel ? home_planner_.emplace("loops", home_, BackendOptions{}) : planner_;
  gather_ = at_home.first_offer(&Backend::plan_gather);
  sum_losses_ = at_home.first_offer(&Backend::plan_loss);
  sum_parts_ = at_home.first_offer(&Backend::plan_reduce);
  if (queue_ && has_peers_) queue_->reach_peers();
  weights_ = arena_.reserve<float>(flat);
  if (slices_.training > 0) {
    gather_timer_ = timeline_.add({"batch",
                                   Pass::gather,
                                   gather_.backend->name(),
                                   {},
                                   {.bytes_per_sample = (1.0 + sizeof(float)) * model.graph.input().size()}});
    if (needs_soft_targets(model) && !execution.inference) soft_graph_ = model.graph.with_soft_targets();
    training_.emplace(soft_graph_ ? *soft_graph_ : model.graph, planner_,
                      Network::Options{slices_.training, execution.fuse, !execution.inference, frozen},
                      timeline_);
    loss_timer_ = timeline_.add(
        {"loss", Pass::loss, sum_losses_.backend->name(), {}, {.bytes_per_sample = sizeof(float)}});
    loss_sums_ = arena_.reserve<double>(kLossSums);
  }
  if (slices_.training > 0 && !execution.inference) {
    if (execution.link) {
      reduce_timer_ = timeline_.add({"gradients", Pass::reduce, execution.link->name(), {}, {}});
    } else if (replicas > 1) {
      // Over its `replicas` calls it fetches 2 - 1 / replicas gradients.
      const Cost cost{.bytes_per_call = (2 - 1.0 / replicas) * bytes_of<float>(flat) / replicas};
      reduce_timer_ = timeline_.add({"gradients", Pass::reduce, sum_parts_.backend->name(), {}, cost});
      parts_ = arena_.reserve<float>(replicas * ceil_div(flat, replicas));
    }
    optimizer_.emplace(model.graph, model.recipe, frozen, planner_, execution.fuse, timeline_);
    gradients_ = arena_.reserve<float>(flat);
    if (keeps_velocity(model.recipe.rule.method)) velocity_ = arena_.reserve<float>(flat);
    if (keeps_squares(model.recipe.rule.method)) squares_ = arena_.reserve<float>(flat);
    if (model.recipe.average > 0) average_ = arena_.reserve<float>(flat);
  }
  if (slices_.inference > 0) {
    untimed_gather_ = untimed_.add({"batch", Pass::gather});
    inference_.emplace(model.graph, planner_, Network::Options{slices_.inference, execution.fuse, false},
                       untimed_);
  }
  tensors_ =
      arena_.reserve(std::max({training_ ? training_->bytes() : 0, inference_ ? inference_->bytes() : 0,
                               optimizer_ ? optimizer_->scratch_bytes() : 0}));
}

void Replica::allocate() {
  memory_ = Buffer(home_, bytes());
  if (training_) training_->bind(memory_.data() + tensors_, floats(weights_), floats(gradients_));
  if (inference_) inference_->bind(memory_.data() + tensors_, floats(weights_), nullptr);
  // No kernel writes the gaps between parameters, but the update reads them.
  if (optimizer_) fill_zeros(home_.id, floats(gradients_), model_.graph.flat_size());
}

void Replica::set_weights(const std::vector<float>& weights) {
  upload(home_, floats(weights_), weights);
  if (average_ != kAbsent) upload(home_, floats(average_), weights);
  updates_ = 0;
  last_user_ = nullptr;
  for (const Index state : {velocity_, squares_}) {
    if (state != kAbsent) fill_zeros(home_.id, floats(state), model_.graph.flat_size());
  }
}

std::vector<float> Replica::weights() const { return fetch(weights_); }

std::vector<float> Replica::swap_weights(Index first, const std::vector<float>& values) {
  std::vector<float> earlier = download(home_, floats(weights_) + first, std::ssize(values));
  upload(home_, floats(weights_) + first, values);
  last_user_ = nullptr;
  return earlier;
}

void Replica::set_optimizer_state(const OptimizerState& state) {
  if (velocity_ != kAbsent) upload(home_, floats(velocity_), state.velocity);
  if (squares_ != kAbsent) upload(home_, floats(squares_), state.squares);
  if (average_ != kAbsent) upload(home_, floats(average_), state.average);
  updates_ = state.updates;
}

OptimizerState Replica::optimizer_state() const {
  return {fetch(velocity_), fetch(squares_), fetch(average_), updates_};
}

void Replica::forward(Network& network, Slice slice) {
  slice.same_weights = std::exchange(last_user_, &network) == &network;
  network.forward(slice);
}

void Replica::compute(Range share, Range batch, Index step, double batch_weight, Exchange* exchange) {
  timeline_.reset();
  if (queue_) queue_->begin_step(batch.size() << 32 | share.size());
  std::fill_n(loss_on_host_.data<double>(), kLossSums, 0.0);
  const Index flat = model_.graph.flat_size();
  // NCCL launches on a rank's cards in turn, and hangs if another thread meanwhile waits for one, as loading
  // a kernel does.
  const bool overlaps = !has_peers_ || home_.kind != Device::Kind::gpu;
  auto announce = [&, buckets = Index{0}](Index end) mutable {
    if (!exchange || (end < flat && (!overlaps || end / cluster::kBucket == buckets))) return;
    buckets = end / cluster::kBucket;
    timeline_.wait();
    exchange->announce(number_, end);
  };
  if (share.size() == 0) {
    timeline_.run(reduce_timer_, nullptr, [&] { fill_zeros(home_.id, floats(gradients_), flat); });
    return announce(flat);
  }
  Network& network = training_.value();
  double* const sums = array_at<double>(memory_.data(), loss_sums_);
  for_each_slice(share, slices_.training, [&](Range slice) {
    const bool first = slice.begin == share.begin;
    const Slice going{slice.size(), batch.size(), first, model_.recipe.seed, step, slice.begin - batch.begin};
    timeline_.run(gather_timer_, gather_.backend, [&] {
      if (!first) gather_.backend->wait();  // A streamed slice replaces the last.
      feed_.value().next(gather_, going, network, batch_weight);
    });
    forward(network, going);
    const bool last = slice.end == share.end;
    timeline_.run(loss_timer_, sum_losses_.backend, [&] {
      sum_losses_.kernel({network.tensor<float>(model_.graph.losses()), slice.size(), sums, !first});
    });
    last ? network.backward(std::ref(announce)) : network.backward();
  });
  timeline_.run(loss_timer_, sum_losses_.backend, [&] {
    sum_losses_.backend->wait();
    queue_copy(host_device(), loss_on_host_.data(), home_, sums, bytes_of<double>(kLossSums));
  });
  announce(flat);
  if (has_peers_ || (queue_ && !queue_->defers())) timeline_.mark(computed_);
}

void Replica::finish() {
  if (queue_ && queue_->defers()) {
    queue_->flush();
    feed_.value().fetch_ahead();
  }
  timeline_.wait();
  if (queue_) queue_->end_step();
}

double Replica::loss() const {
  return std::accumulate(loss_on_host_.data<double>(), loss_on_host_.data<double>() + kLossSums, 0.0);
}

Range Replica::part_of(Index number, Peers peers) const {
  return Range{0, model_.graph.flat_size()}.part(number, std::ssize(peers));
}

void Replica::reduce(Peers peers) {
  const Range mine = part_of(number_, peers);
  timeline_.run(reduce_timer_, sum_parts_.backend, [&] {
    for (Index turn = 0; turn < std::ssize(peers); ++turn) {
      const Replica& peer = *peers[(number_ + turn) % peers.size()];  // Everybody starts at a different peer.
      if (Queue::open()) Queue::open()->follow(peer.computed_);
      queue_copy(home_, floats(parts_) + peer.number_ * mine.size(), peer.home_,
                 peer.floats(peer.gradients_) + mine.begin, bytes_of<float>(mine.size()));
    }
    sum_parts_.kernel({floats(parts_), std::ssize(peers), mine.size(), floats(gradients_) + mine.begin});
  });
  timeline_.mark(reduced_);
}

void Replica::reduce(Exchange& exchange) {
  timeline_.run(reduce_timer_, nullptr, [&] { exchange.wait(); });
}

void Replica::collect(Peers peers) {
  for (Index turn = 1; turn < std::ssize(peers); ++turn) {
    const Replica& peer = *peers[(number_ + turn) % peers.size()];
    const Range theirs = part_of(peer.number_, peers);
    timeline_.run(reduce_timer_, sum_parts_.backend, [&] {
      if (Queue::open()) Queue::open()->follow(peer.reduced_);
      queue_copy(home_, floats(gradients_) + theirs.begin, peer.home_,
                 peer.floats(peer.gradients_) + theirs.begin, bytes_of<float>(theirs.size()));
    });
  }
}

void Replica::update(double rate) {
  last_user_ = nullptr;
  optimizer_.value().update({floats(weights_), floats(gradients_), floats(velocity_), floats(squares_), rate,
                             ++updates_, floats(average_)},
                            memory_.data() + tensors_);
}

void Replica::score(const Samples& samples, Range share, const Scorer& scorer) {
  Network& network = inference_.value();
  const Graph& graph = model_.graph;
  Feed feed(home_, samples, model_, slices_.inference, false);
  std::vector<std::int32_t> sequence(share.size());
  std::iota(sequence.begin(), sequence.end(), share.begin);
  feed.start(std::move(sequence));
  const Index width = model_.outputs(),
              target_width = model_.classifies() ? 0 : graph.tensors()[graph.truth()].shape.size();
  for_each_slice(share, slices_.inference, [&](Range slice) {
    const Slice going{.samples = slice.size(), .batch = samples.count, .first_sample = slice.begin};
    untimed_.run(untimed_gather_, gather_.backend, [&] { feed.next(gather_, going, network); });
    forward(network, going);
    untimed_.wait();
    const auto rows = [&](Index tensor, Index each) {
      return download(home_, network.tensor<float>(tensor), slice.size() * each);
    };
    std::vector<float> outputs = rows(graph.predictions(), width),
                       targets = rows(graph.truth(), target_width), losses = rows(graph.losses(), 1);
    if (model_.recipe.test_flip) {
      untimed_.run(untimed_gather_, gather_.backend, [&] { feed.mirror(gather_); });
      forward(network, going);
      untimed_.wait();
      std::ranges::transform(outputs, rows(graph.predictions(), width), outputs.begin(),
                             [](float a, float b) { return (a + b) / 2; });
      std::ranges::transform(losses, rows(graph.losses(), 1), losses.begin(), loss_of_mean);
    }
    for (Index n = 0; n < slice.size(); ++n) {
      scorer(slice.begin + n, std::span(outputs).subspan(n * width, width),
             std::span(targets).subspan(n * target_width, target_width), losses[n]);
    }
  });
}

}  // namespace pragmanet
