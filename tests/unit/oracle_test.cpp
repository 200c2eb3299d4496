// `loops` in double precision judges every other kernel, so it is itself held to calculus and to known
// values.
#include <gmock/gmock.h>

#include <cmath>
#include <numeric>

#include "backend/loops/backend.hpp"
#include "check/chain.hpp"

namespace pragmanet::check {
namespace {

using testing::ElementsAre;

std::vector<NamedValues> run_oracle(const Case& test, const Inputs& inputs, const Trial& trial = {}) {
  const Planner oracle(loops::make_backend<double>(host_device()), host_device());
  return run_chain<double>(test, inputs, trial, oracle, host_device());
}

/// The scalar whose gradient the backward pass computes.
double objective(const Case& test, const Inputs& inputs) {
  const std::vector<NamedValues> outputs = run_oracle(test, inputs, {.backward = false});
  const Values& last = outputs.back().values;
  if (outputs.size() > 1) return std::reduce(last.begin(), last.end()) / test.samples;
  return std::inner_product(last.begin(), last.end(), inputs.dy.begin(), 0.0);
}

TEST(Oracle, GradientsMatchFiniteDifferences) {
  constexpr double kStep = 1e-7;
  constexpr std::size_t kProbes = 5;
  for (Case test : all_cases()) {
    SCOPED_TRACE(std::string(name_of(test.chain.front())) + ": " + test.name);
    test.samples = std::min<Index>(test.samples, 2);
    test.first_layer = false;
    Inputs inputs(test, Numbers::reals, 1);
    const std::vector<NamedValues> results = run_oracle(test, inputs);
    std::vector<Values*> variables{&inputs.x};
    for (Values& parameter : inputs.parameters) variables.push_back(&parameter);

    auto gradient = results.end() - std::ssize(variables);
    for (Values* variable : variables) {
      for (std::size_t probe = 0; probe < kProbes; ++probe) {
        const std::size_t i = probe * (variable->size() - 1) / (kProbes - 1);
        const double value = (*variable)[i];
        (*variable)[i] = value + kStep;
        const double above = objective(test, inputs);
        (*variable)[i] = value - kStep;
        const double below = objective(test, inputs);
        (*variable)[i] = value;
        EXPECT_NEAR(gradient->values[i], (above - below) / (2 * kStep), 1e-4) << gradient->name << ' ' << i;
      }
      ++gradient;
    }
  }
}

TEST(Oracle, ConvolutionDoesNotFlipItsFilterAndPadsWithZeros) {
  const Case test{"", {Conv{{1, 2, 3}, 1, {2, 2, 1}}}};
  Inputs inputs(test, Numbers::integers, 1);
  inputs.x = {1, 2, 3, 4, 5, 6};
  inputs.parameters = {{1000, 100, 10, 1}, {0.5}};
  EXPECT_THAT(run_oracle(test, inputs).front().values, ElementsAre(1.5, 23.5, 400.5, 5600.5));
}

TEST(Oracle, PoolingPadsWithMinusInfinityAndGivesATieToTheFirst) {
  const Case test{"", {MaxPool{{1, 1, 3}, {2, 2, 1}}}};
  Inputs inputs(test, Numbers::integers, 1);
  inputs.x = {-4, -7, -7};
  inputs.dy = {10, 20};
  const std::vector<NamedValues> results = run_oracle(test, inputs);
  EXPECT_THAT(results[0].values, ElementsAre(-4, -7));
  EXPECT_THAT(results[1].values, ElementsAre(10, 20, 0));
}

TEST(Oracle, LossOfAHopelessScoreStaysFinite) {
  const Case test{"", {SoftmaxLoss{{2}}}};
  Inputs inputs(test, Numbers::integers, 1);
  inputs.x = {5000, -5000};
  inputs.labels = {1};
  EXPECT_THAT(run_oracle(test, inputs)[1].values, ElementsAre(10000));
}

}  // namespace
}  // namespace pragmanet::check
