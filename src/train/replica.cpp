#include "train/replica.hpp"

#include <algorithm>
#include <array>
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

}  // namespace

Replica::Replica(const Model& model, const Execution& execution, Index number, const Workload& slices,
                 const std::vector<bool>& frozen)
    : model_(model),
      home_(execution.home(number)),
      number_(number),
      slices_(slices),
      planner_(execution.backend, execution.devices[number], execution.options),
      timeline_(execution.timers) {
  const Index flat = model.graph.flat_size(), replicas = std::ssize(execution.devices);
  weights_ = arena_.reserve<float>(flat);
  if (slices_.training > 0) {
    gather_timer_ = timeline_.add({"batch",
                                   Pass::gather,
                                   "loops",
                                   {},
                                   {.bytes_per_sample = (1.0 + sizeof(float)) * model.graph.input().size()}});
    training_.emplace(model.graph, planner_,
                      Network::Options{slices_.training, execution.fuse, !execution.inference, frozen},
                      timeline_);
    loss_timer_ = timeline_.add({"loss", Pass::loss, "loops", {}, {.bytes_per_sample = sizeof(float)}});
    loss_sums_ = arena_.reserve<double>(loops::kLossSums);
  }
  if (slices_.training > 0 && !execution.inference) {
    if (execution.link) {
      reduce_timer_ = timeline_.add({"gradients", Pass::reduce, execution.link->name(), {}, {}});
    } else if (replicas > 1) {
      // Over its `replicas` calls it fetches 2 - 1 / replicas gradients.
      const Cost cost{.bytes_per_call = (2 - 1.0 / replicas) * bytes_of<float>(flat) / replicas};
      reduce_timer_ = timeline_.add({"gradients", Pass::reduce, "loops", {}, cost});
      parts_ = arena_.reserve<float>(replicas * ceil_div(flat, replicas));
    }
    optimizer_.emplace(model.graph, model.recipe, frozen, planner_, execution.fuse, timeline_);
    gradients_ = arena_.reserve<float>(flat);
    if (keeps_velocity(model.recipe.rule.method)) velocity_ = arena_.reserve<float>(flat);
    if (keeps_squares(model.recipe.rule.method)) squares_ = arena_.reserve<float>(flat);
  }
  if (slices_.inference > 0) {
    inference_.emplace(model.graph, planner_, Network::Options{slices_.inference, execution.fuse, false},
                       untimed_);
  }
  tensors_ =
      arena_.reserve(std::max(training_ ? training_->bytes() : 0, inference_ ? inference_->bytes() : 0));
}

void Replica::allocate() {
  memory_ = Buffer(home_, bytes());
  if (training_) training_->bind(memory_.data() + tensors_, floats(weights_), floats(gradients_));
  if (inference_) inference_->bind(memory_.data() + tensors_, floats(weights_), nullptr);
  // No kernel writes the gaps between parameters, but the update reads them.
  if (optimizer_) loops::fill_zeros(home_.id, floats(gradients_), model_.graph.flat_size());
}

void Replica::set_weights(const std::vector<float>& weights) {
  upload(home_, floats(weights_), weights);
  updates_ = 0;
  last_user_ = nullptr;
  for (const Index state : {velocity_, squares_}) {
    if (state != kAbsent) loops::fill_zeros(home_.id, floats(state), model_.graph.flat_size());
  }
}

std::vector<float> Replica::weights() const {
  return download(home_, floats(weights_), model_.graph.flat_size());
}

void Replica::set_optimizer_state(const OptimizerState& state) {
  if (velocity_ != kAbsent) upload(home_, floats(velocity_), state.velocity);
  if (squares_ != kAbsent) upload(home_, floats(squares_), state.squares);
  updates_ = state.updates;
}

OptimizerState Replica::optimizer_state() const {
  const auto fetch = [&](Index state) {
    return download(home_, floats(state), state == kAbsent ? 0 : model_.graph.flat_size());
  };
  return {fetch(velocity_), fetch(squares_), updates_};
}

void Replica::forward(Network& network, Slice slice) {
  slice.same_weights = std::exchange(last_user_, &network) == &network;
  network.forward(slice);
}

void Replica::compute(Range share, Range batch, Index step, Exchange* exchange) {
  timeline_.reset();
  loss_ = 0;
  const Index flat = model_.graph.flat_size();
  auto announce = [&, buckets = Index{0}](Index end) mutable {
    if (!exchange || (end < flat && end / cluster::kBucket == buckets)) return;
    buckets = end / cluster::kBucket;
    timeline_.wait();
    exchange->announce(number_, end);
  };
  if (share.size() == 0) {
    timeline_.run(reduce_timer_, nullptr, [&] { loops::fill_zeros(home_.id, floats(gradients_), flat); });
    return announce(flat);
  }
  Network& network = training_.value();
  double* const sums = array_at<double>(memory_.data(), loss_sums_);
  for_each_slice(share, slices_.training, [&](Range slice) {
    const bool first = slice.begin == share.begin;
    const Slice going{slice.size(), batch.size(), first, model_.recipe.seed, step, slice.begin - batch.begin};
    timeline_.run(gather_timer_, nullptr, [&] { feed_.value().next(going, network); });
    forward(network, going);
    if (slice.end < share.end) {
      network.backward();
    } else {
      network.backward(std::ref(announce));
      announce(flat);
    }
    timeline_.run(loss_timer_, nullptr, [&] {
      loops::sum_losses(home_.id, network.tensor<float>(model_.graph.losses()), slice.size(), sums, !first);
    });
  });
  timeline_.run(loss_timer_, nullptr, [&] {
    std::array<double, loops::kLossSums> on_host{};
    copy_bytes(host_device(), on_host.data(), home_, sums, sizeof on_host);
    loss_ = std::accumulate(on_host.begin(), on_host.end(), 0.0);
  });
}

Range Replica::part_of(Index number, Peers peers) const {
  return Range{0, model_.graph.flat_size()}.part(number, std::ssize(peers));
}

void Replica::reduce(Peers peers) {
  const Range mine = part_of(number_, peers);
  timeline_.run(reduce_timer_, nullptr, [&] {
    for (Index turn = 0; turn < std::ssize(peers); ++turn) {
      const Replica& peer = *peers[(number_ + turn) % peers.size()];  // Everybody starts at a different peer.
      copy_bytes(home_, floats(parts_) + peer.number_ * mine.size(), peer.home_,
                 peer.floats(peer.gradients_) + mine.begin, bytes_of<float>(mine.size()));
    }
    loops::sum_parts(home_.id, floats(parts_), std::ssize(peers), mine.size(),
                     floats(gradients_) + mine.begin);
  });
}

void Replica::reduce(Exchange& exchange) {
  timeline_.run(reduce_timer_, nullptr, [&] { exchange.wait(); });
}

void Replica::update(Peers peers, double rate) {
  for (Index turn = 1; turn < std::ssize(peers); ++turn) {
    const Replica& peer = *peers[(number_ + turn) % peers.size()];
    const Range theirs = part_of(peer.number_, peers);
    timeline_.run(reduce_timer_, nullptr, [&] {
      copy_bytes(home_, floats(gradients_) + theirs.begin, peer.home_,
                 peer.floats(peer.gradients_) + theirs.begin, bytes_of<float>(theirs.size()));
    });
  }
  last_user_ = nullptr;
  optimizer_.value().update(
      {floats(weights_), floats(gradients_), floats(velocity_), floats(squares_), rate, ++updates_});
  timeline_.wait();
}

void Replica::score(const Samples& samples, Range share, const Scorer& scorer) {
  Network& network = inference_.value();
  const Graph& graph = model_.graph;
  Feed feed(home_, samples, model_, slices_.inference, false);
  std::vector<std::int32_t> sequence(share.size());
  std::iota(sequence.begin(), sequence.end(), share.begin);
  feed.start(std::move(sequence));
  const Index width = model_.outputs(), target_width = model_.classifies() ? 0 : width;
  for_each_slice(share, slices_.inference, [&](Range slice) {
    const Slice going{.samples = slice.size(), .batch = samples.count, .first_sample = slice.begin};
    feed.next(going, network);
    forward(network, going);
    untimed_.wait();
    const auto fetch = [&](Index tensor, Index each) {
      return download(home_, network.tensor<float>(tensor), slice.size() * each);
    };
    const std::vector<float> outputs = fetch(graph.predictions(), width),
                             targets = fetch(graph.truth(), target_width), losses = fetch(graph.losses(), 1);
    for (Index n = 0; n < slice.size(); ++n) {
      scorer(slice.begin + n, std::span(outputs).subspan(n * width, width),
             std::span(targets).subspan(n * target_width, target_width), losses[n]);
    }
  });
}

}  // namespace pragmanet
