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
  return run_chain(test, inputs, trial, oracle, host_device(), Scalar::float64);
}

/// The scalar whose gradient the backward pass computes.
double objective(const Case& test, const Inputs& inputs) {
  const std::vector<NamedValues> results = run_oracle(test, inputs);
  if (is_loss(test.chain.back()))
    return std::reduce(results[1].values.begin(), results[1].values.end()) / test.samples;
  return std::inner_product(inputs.dy.begin(), inputs.dy.end(), results[0].values.begin(), 0.0);
}

/// In the order of their gradients. A running statistic is null, since what it gets is no derivative.
std::vector<Values*> variables_of(const Case& test, Inputs& inputs) {
  std::vector<Values*> variables;
  const std::vector<TensorSpec> specs = inputs_of(test.chain);
  for (std::size_t i = 0; i < specs.size(); ++i) {
    if (specs[i].type == TensorSpec::Type::real)
      variables.push_back(i == 0 ? &inputs.x : &inputs.others[i - 1]);
  }
  auto parameter = inputs.parameters.begin();
  for (const Operation& operation : test.chain) {
    for (const ParameterSpec& spec : parameters_of(operation)) {
      variables.push_back(spec.is_statistic() ? nullptr : &*parameter);
      ++parameter;
    }
  }
  return variables;
}

TEST(Oracle, GradientsMatchFiniteDifferences) {
  constexpr double kStep = 1e-7;
  constexpr std::size_t kProbes = 5;
  for (Case test : all_cases()) {
    SCOPED_TRACE(std::string(name_of(test.chain.front())) + ": " + test.name);
    test.samples = std::min<Index>(test.samples, 2);
    test.first_layer = inputs_of(test.chain).front().type == TensorSpec::Type::token;
    Inputs inputs(test, Numbers::reals, 1);
    const std::vector<NamedValues> results = run_oracle(test, inputs);
    const std::vector<Values*> variables = variables_of(test, inputs);

    auto gradient = results.end() - std::ssize(variables);
    for (Values* variable : variables) {
      for (std::size_t probe = 0; variable && probe < kProbes; ++probe) {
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
  inputs.others = {{1}};
  EXPECT_THAT(run_oracle(test, inputs)[1].values, ElementsAre(10000));
}

TEST(Oracle, DropoutKeepsItsShareAndTheMeanButOnlyInTraining) {
  const Case test{"", {Dropout{{10000}, 0.2}}};
  Inputs inputs(test, Numbers::integers, 1);
  std::ranges::fill(inputs.x, 1);
  const Values y = run_oracle(test, inputs).front().values;
  EXPECT_THAT(y, testing::Each(testing::AnyOf(0, 1.25)));
  EXPECT_NEAR(std::ranges::count(y, 0), 2000, 150);
  EXPECT_EQ(run_oracle(test, inputs, {.backward = false}).front().values, inputs.x);
}

TEST(Oracle, AMeanThatWouldDropEveryPathKeepsOne) {
  const Case test{"", {Join{{1}, 3, false, true, 1}}};
  Inputs inputs(test, Numbers::integers, 1);
  inputs.x = {1};
  inputs.others = {{10}, {100}};
  EXPECT_THAT(run_oracle(test, inputs).front().values, ElementsAre(testing::AnyOf(1, 10, 100)));
  EXPECT_THAT(run_oracle(test, inputs, {.backward = false}).front().values,
              ElementsAre(testing::DoubleEq(37)));
}

}  // namespace
}  // namespace pragmanet::check
