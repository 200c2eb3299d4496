// A back end may queue its work. This one does none of it until `wait`, so a missing wait changes the result.
#include <gmock/gmock.h>

#include <functional>

#include "backend/adapters/adapters.hpp"
#include "backend/registry.hpp"
#include "check/networks/networks.hpp"
#include "data/data_set.hpp"
#include "io/model_file.hpp"
#include "nn/optimizer.hpp"
#include "train/feed/feed.hpp"

namespace pragmanet {
namespace {

using DeferredWork = std::vector<std::function<void()>>;

class DeferredKernel final : public Kernel {
 public:
  DeferredKernel(std::unique_ptr<Kernel> kernel, DeferredWork& queue)
      : kernel_(std::move(kernel)), queue_(queue) {}

  Needs needs() const override { return kernel_->needs(); }
  void forward(const Call& call) override { defer(&Kernel::forward, call); }
  void begin_backward(const Call& call) override { defer(&Kernel::begin_backward, call); }
  void weight_gradient(const Call& call) override { defer(&Kernel::weight_gradient, call); }
  void data_gradient(const Call& call) override { defer(&Kernel::data_gradient, call); }

 private:
  void defer(void (Kernel::*pass)(const Call&), const Call& call) {
    queue_.emplace_back([this, pass, call] { (*kernel_.*pass)(call); });
  }

  std::unique_ptr<Kernel> kernel_;
  DeferredWork& queue_;
};

/// Like `cudnn`, it builds an LSTM from its own products, and leaves joins, dropout and updates to others.
class DeferredBackend final : public Backend {
 public:
  std::string name() const override { return "deferred"; }

  std::unique_ptr<Kernel> plan(std::span<const Operation> run, const Request& request) override {
    if (const auto* lstm = std::get_if<Lstm>(&run.front())) return plan_lstm(host_device(), *lstm, request);
    if (std::holds_alternative<Join>(run.front()) || std::holds_alternative<Dropout>(run.front()))
      return nullptr;
    return std::make_unique<DeferredKernel>(loops_->plan(run, request), queue_);
  }

  void wait() override {
    for (const auto& work : std::exchange(queue_, {})) work();
  }

 private:
  std::shared_ptr<Backend> loops_ = make_backend("loops", host_device());
  DeferredWork queue_;
};

/// After two steps of two slices each, with the timers off.
std::vector<float> weights_on(const std::shared_ptr<Backend>& backend, const Model& model) {
  constexpr Index kSlice = 3;
  const Graph& graph = model.graph;
  const Samples samples = synthetic_samples({.shape = graph.input(),
                                             .vocabulary = graph.vocabulary(),
                                             .task = graph.task(),
                                             .outputs = model.outputs()},
                                            4 * kSlice, 0);
  const std::vector<bool> frozen(graph.layers().size());
  const Planner planner(backend, host_device());
  Timeline timeline(false);
  Network network(graph, planner, {kSlice, false, true, frozen}, timeline);
  Optimizer optimizer(graph, {}, frozen, planner, true, timeline);
  const Index gather = timeline.add({});
  const Buffer memory(host_device(), network.bytes());
  std::vector<float> weights = model.starting_weights(), gradients(weights.size()), velocity(weights.size());
  network.bind(memory.data(), weights.data(), gradients.data());
  Feed feed(host_device(), samples, model, kSlice, true);
  feed.start(file_order(samples.count));
  for (const Index step : {0, 1}) {
    for (const Index first : {Index{0}, kSlice}) {
      const Slice slice{kSlice, 2 * kSlice, first == 0, 1, step, first};
      timeline.run(gather, nullptr,
                   [&] { feed.next(planner.first_offer(&Backend::plan_gather), slice, network); });
      network.forward(slice);
      network.backward();
    }
    optimizer.update({weights.data(), gradients.data(), velocity.data(), nullptr, 0.01, step + 1});
  }
  timeline.wait();
  return weights;
}

void expect_the_result_of_loops(const Model& model) {
  const std::vector<float> expected = weights_on(make_backend("loops", host_device()), model);
  EXPECT_EQ(weights_on(std::make_shared<DeferredBackend>(), model), expected);
  EXPECT_EQ(weights_on(map_per_kernel(std::make_shared<DeferredBackend>(), host_device()), model), expected);
}

TEST(QueuedWork, IsCompleteBeforeAnLstmReadsItsGradient) {
  expect_the_result_of_loops(
      load_model("lstm", {{"width", "5"}, {"length", "3"}, {"vocabulary", "7"}, {"embedding", "2"}}));
}

TEST(QueuedWork, ChangesNoBitOfARandomNetwork) {
  for (std::uint64_t seed = 1; seed <= 100; ++seed) {
    SCOPED_TRACE(seed);
    expect_the_result_of_loops(check::random_model(seed));
  }
}

}  // namespace
}  // namespace pragmanet
