#include "check/networks/networks.hpp"

#include <cmath>

#include "backend/registry.hpp"
#include "check/chain.hpp"
#include "check/check.hpp"
#include "core/error.hpp"
#include "core/random.hpp"
#include "core/text.hpp"
#include "data/data_set.hpp"
#include "train/replicas/replicas.hpp"

namespace pragmanet::check {
namespace {

// The bounds on agreement with PyTorch.
constexpr double kLossBound = 1e-4, kWholeBound = 1e-3, kTensorBound = 5e-3;

void check_layers(const Graph& graph, const Execution& execution, Index samples) {
  std::vector<Case> cases;
  for (Index i = 0; i < std::ssize(graph.layers()); ++i) {
    std::vector<Operation> chain = graph.run_from(i).operations;
    const bool pooled = chain.size() > 1 && std::holds_alternative<Conv>(chain[0]) &&
                        std::holds_alternative<MaxPool>(chain[1]);
    chain.resize(pooled ? 2 : 1);
    cases.push_back({graph.layers()[i].name, chain, samples, true, i == 0});
  }
  const Device& device = execution.devices.front();
  const std::optional<Outcome> outcome =
      check_cases(cases, make_backend(execution.backend, device, execution.options), device);
  if (outcome && !outcome->failures.empty()) throw Error("{}", outcome->failures.front());
}

/// Sums of squares: of a gradient, and of the errors of the kernels and of plain loops in float.
struct Squares {
  double size = 0, error = 0, plain_error = 0;

  /// Where three times the plain loops' error is larger, that is the bound.
  void require_within(double bound, const std::string& name) const {
    if (error <= std::max(bound * bound * size, 9 * plain_error)) return;
    throw Error("the gradient of {} is off by {:.1e} of its size", name, std::sqrt(error / size));
  }
};

/// A tensor whose gradient is nearly zero, as a bias's is before batch norm, is held to a share of the whole.
void compare_gradients(const Graph& graph, const std::vector<float>& found, const Values& plain,
                       const Values& exact) {
  const auto measure = [&](const Parameter& parameter, Squares& squares) {
    for (Index i = parameter.offset; i < parameter.offset + parameter.spec.size(); ++i) {
      squares.size += exact[i] * exact[i];
      squares.error += std::pow(found[i] - exact[i], 2);
      squares.plain_error += std::pow(plain[i] - exact[i], 2);
    }
  };
  Squares whole;
  for (const Parameter& parameter : graph.parameters()) {
    if (!parameter.spec.is_statistic()) measure(parameter, whole);
  }
  for (const Parameter& parameter : graph.parameters()) {
    Squares own;
    measure(parameter, own);
    own.size = std::max(own.size, kWholeBound * kWholeBound * whole.size);
    own.require_within(kTensorBound, parameter.name);
  }
  whole.require_within(kWholeBound, "all weights");
}

/// It is the second step that is compared, so that replicas whose weights had drifted apart would show.
void check_step(Model model, const Execution& execution, Index batch, Index slice, std::uint64_t seed) {
  const Graph& graph = model.graph;
  const Index devices = std::ssize(execution.devices);
  model.recipe.seed = seed;
  const Samples samples = synthetic_samples({.seed = seed,
                                             .shape = graph.input(),
                                             .vocabulary = graph.vocabulary(),
                                             .task = graph.task(),
                                             .outputs = model.outputs()},
                                            batch, 0);
  std::vector<float> weights = model.starting_weights();
  for (const Parameter& parameter : graph.parameters()) {  // Biases of zero would put ReLUs on their kink.
    for (Index i = parameter.offset; i < parameter.offset + parameter.spec.size(); ++i)
      weights[i] += static_cast<float>(0.02 * Random(seed, Random::Purpose::check).uniform(i));
  }

  Replicas replicas(model, execution, {.training = graph.has_batch_norm() ? batch : slice * devices});
  replicas.set_weights(weights);
  replicas.set_training_samples(samples);
  double loss = 0;
  for (const Index step : {0, 1}) {
    weights = replicas.weights();
    replicas.begin_epoch(file_order(batch), {{0, batch}});
    loss = replicas.step({0, batch}, step, 1e-4).loss;
  }

  const PlainStep exact = plain_step<double>(model, weights, samples, devices, 1);
  if (!(std::abs(loss - exact.loss) <= kLossBound * std::max(1.0, exact.loss)))
    throw Error("the loss is {:.8g}, and should be {:.8g}", loss, exact.loss);
  const Replica& front = replicas.front();
  compare_gradients(graph, download(front.home(), front.gradients(), graph.flat_size()),
                    plain_step<float>(model, weights, samples, devices, 1).gradient, exact.gradient);
}

}  // namespace

void check_network(const Model& model, Execution execution, std::uint64_t seed) {
  const Random random(seed, Random::Purpose::check, 1);
  const Index batch = 1 + random.below(9, 0), slice = 1 + random.below(4, 1);
  execution.devices.resize(1 + random.below(std::ssize(execution.devices), 2));
  execution.fuse = random.below(2, 3) == 0;
  check_layers(model.graph, execution, slice);

  // Rounding can tip a ReLU or a pooling choice in a correct program, but not for three seeds running.
  for (std::uint64_t attempt = 1;; ++attempt) {
    try {
      return check_step(model, execution, batch, slice, attempt);
    } catch (const Error& error) {
      if (attempt < 3) continue;
      throw Error("at batch {} on {}, {}, {}", batch, counted(std::ssize(execution.devices), "device"),
                  execution.fuse ? "fused" : "unfused", error.what());
    }
  }
}

}  // namespace pragmanet::check
