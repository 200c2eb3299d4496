#include "check/check.hpp"

#include <algorithm>
#include <limits>

#include "backend/loops/backend.hpp"
#include "check/compare.hpp"

namespace pragmanet::check {
namespace {

/// With no kink and no pooling, there is no choice that rounding could tip.
bool is_smooth(const Case& test) {
  const Activation::Kind kind = activation_of(test.chain.front()).kind;
  return test.chain.size() == 1 && kind != Activation::Kind::relu && kind != Activation::Kind::leaky_relu;
}

bool keeps_integers(const Operation& operation) {
  const auto keeps = [](const auto& op) {
    if constexpr (requires { op.keeps_integers(); }) return op.keeps_integers();
    return false;
  };
  return std::visit(keeps, operation);
}

Request training_request(const Case& test, Scalar scalar) {
  return {.slice = test.samples,
          .input_gradient = test.first_layer ? Write::skip : Write::overwrite,
          .weight_gradient = !parameters_of(test.chain.front()).empty(),
          .training = true,
          .scalar = scalar,
          .after_relu = !test.first_layer};
}

class Comparison {
 public:
  Comparison(const Case& test, const std::shared_ptr<Backend>& backend, const Device& device, Scalar scalar,
             bool masks)
      : test_(test),
        planner_(backend, device),
        device_(device),
        arithmetic_(backend->arithmetic()),
        scalar_(scalar),
        masks_(masks) {}

  double run() const {
    const Operation& first = test_.chain.front();
    const bool conv = std::holds_alternative<Conv>(first) || std::holds_alternative<TransposedConv>(first);
    const bool exact =
        plans_exact_kernels() && (arithmetic_.exact || !(conv || std::holds_alternative<MaxPool>(first)));
    const bool direct = exact || !conv,
               integers = exact && (std::ranges::all_of(test_.chain, keeps_integers) || is_loss(first));
    const bool keeps_a_nan = !std::holds_alternative<Embedding>(first) &&
                             (arithmetic_.exact || !(conv || std::holds_alternative<Dense>(first) ||
                                                     std::holds_alternative<MaxPool>(first)));
    double worst = 0;
    for (const bool fuse : {false, true}) {
      if (fuse && test_.chain.size() == 1 && !is_loss(first)) break;
      if (integers) with_integers(fuse, is_loss(first) ? kTolerance : 0);
      worst = std::max(worst, with_reals({.fuse = fuse}, direct));
      if (!integers) with_reals({.add = true, .fuse = fuse}, direct);
      if (keeps_a_nan) exact ? with_a_nan(integers, fuse) : with_a_nan_that_spreads(fuse);
    }
    for (const bool add : {false, true}) {
      const Trial masked{.add = add, .fuse = true, .after_relu = true};
      if (masks_ && !test_.inference)
        integers ? trial("with integers", Inputs(test_, Numbers::integers, 1), masked, 0)
                 : with_reals(masked, direct);
    }
    if (!test_.first_layer &&
        (std::holds_alternative<BatchNorm>(first) || std::holds_alternative<Lstm>(first)))
      with_reals({.fuse = test_.chain.size() > 1, .frozen = true}, direct);
    return worst;
  }

 private:
  /// In any of the trials.
  bool plans_exact_kernels() const {
    for (const Index slice : {test_.samples, test_.samples + kSpareSamples}) {
      for (const bool fuse : {false, true}) {
        for (const bool training : {false, true}) {
          Request request = training ? training_request(test_, scalar_) : Request{.scalar = scalar_};
          request.slice = slice;
          request.fuse = fuse;
          if (!planner_.plan(test_.chain, request).kernel->needs().exact) return false;
        }
      }
    }
    return true;
  }

  void with_integers(bool fuse, double tolerance) const {
    const Inputs inputs(test_, Numbers::integers, 1);
    for (const bool add : {false, true})
      trial("with integers", inputs, {.add = add, .fuse = fuse}, tolerance);
  }

  void with_a_nan(bool integers, bool fuse) const {
    Inputs inputs(test_, integers ? Numbers::integers : Numbers::reals, 1, scalar_);
    inputs.x[inputs.x.size() / 2] = std::numeric_limits<double>::quiet_NaN();
    const double tolerance = !integers                      ? tolerance_for(arithmetic_.precision, true)
                             : is_loss(test_.chain.front()) ? kTolerance
                                                            : 0;
    trial("with a NaN", inputs, {.backward = false, .fuse = fuse}, tolerance);
  }

  /// Wherever it should be, it is.
  void with_a_nan_that_spreads(bool fuse) const {
    Inputs inputs(test_, Numbers::reals, 1, scalar_);
    inputs.x[inputs.x.size() / 2] = std::numeric_limits<double>::quiet_NaN();
    const Trial how{.backward = false, .fuse = fuse};
    const Values found = run_chain(test_, inputs, how, planner_, device_, scalar_).front().values,
                 expected =
                     run_chain(test_, inputs, how, oracle_, host_device(), Scalar::float64).front().values;
    for (std::size_t i = 0; i < found.size(); ++i) {
      if (std::isnan(expected[i]) && !std::isnan(found[i]))
        throw Error("with a NaN, element {} of the output is {:.8g}, and should be nan", i, found[i]);
    }
  }

  double trial(const char* name, const Inputs& inputs, Trial trial, double tolerance) const {
    trial.backward = trial.backward && !test_.inference;
    try {
      return compare(run_chain(test_, inputs, trial, planner_, device_, scalar_),
                     run_chain(test_, inputs, trial, oracle_, host_device(), Scalar::float64), tolerance,
                     tolerance == 0 && scalar_ == Scalar::bfloat16 ? kBf16Rounding : 0);
    } catch (const Error& error) {
      throw Error("{}{}{}, {}", name, trial.add ? ", adding" : "",
                  trial.after_relu ? ", after a ReLU"
                  : trial.fuse     ? ", fused"
                  : trial.frozen   ? ", frozen"
                                   : "",
                  error.what());
    }
  }

  /// Rounding in fp32 can tip a ReLU or a pooling choice in a correct kernel, but not for three seeds
  /// running. Coarser rounding always does, and then the gradients behind such a choice are left to the
  /// integers.
  double with_reals(Trial how, bool direct) const {
    const bool ties = !arithmetic_.exact && std::holds_alternative<MaxPool>(test_.chain.front());
    how.backward = arithmetic_.precision == Precision::fp32 ||
                   (is_smooth(test_) && !(ties && scalar_ == Scalar::bfloat16));
    for (std::uint64_t seed = 1;; ++seed) {
      try {
        return trial("with reals", Inputs(test_, Numbers::reals, seed, scalar_), how,
                     tolerance_for(arithmetic_.precision, direct));
      } catch (const Error&) {
        if (seed == 3) throw;
      }
    }
  }

  const Case& test_;
  Planner planner_, oracle_{loops::make_backend<double>(host_device()), host_device()};
  const Device& device_;
  Arithmetic arithmetic_;
  Scalar scalar_;
  bool masks_;  // Its kernel can take in the gradient of a ReLU before it.
};

template <class Check>
void attempt(const std::string& name, std::optional<Outcome>& outcome, const Check& check) {
  if (!outcome) outcome.emplace();
  try {
    outcome->worst_error = std::max(outcome->worst_error, check());
    ++outcome->passed;
  } catch (const Error& error) {
    outcome->failures.push_back(fmt::format("case '{}': {}", name, error.what()));
  }
}

}  // namespace

std::vector<Case> all_cases() {
  std::vector<Case> all;
  for_each_kind(
      [&](const auto& op) { std::ranges::move(op.template cases<Case>(), std::back_inserter(all)); });
  return all;
}

std::vector<std::string> kernel_names() {
  std::vector<std::string> names;
  for (const Case& test : all_cases()) {
    const std::string name(name_of(test.chain.front()));
    if (std::ranges::count(names, name) == 0) names.push_back(name);
  }
  names.insert(names.end(), {"update", "batch"});
  return names;
}

std::optional<Outcome> check_cases(const std::vector<Case>& cases, const std::shared_ptr<Backend>& backend,
                                   const Device& device) {
  std::optional<Outcome> outcome;
  for (const Case& test : cases) {
    // As in a network, what it lacks in bfloat16 it may have in float32.
    for (const Scalar scalar : {Scalar::bfloat16, Scalar::float32}) {
      const std::unique_ptr<Kernel> kernel = backend->arithmetic().stores(scalar)
                                                 ? backend->plan(test.chain, training_request(test, scalar))
                                                 : nullptr;
      if (!kernel) continue;
      const bool masks = kernel->needs().masks_input_gradient;
      attempt(test.name, outcome, [&] { return Comparison(test, backend, device, scalar, masks).run(); });
      break;
    }
  }
  return outcome;
}

std::optional<Outcome> check_kernel(const std::string& kernel, const std::shared_ptr<Backend>& backend,
                                    const Device& device, bool quick) {
  std::vector<Case> cases = all_cases();
  std::erase_if(cases, [&](const Case& test) {
    return name_of(test.chain.front()) != kernel || (quick && !test.quick);
  });
  std::optional<Outcome> outcome = check_cases(cases, backend, device);
  for (const auto& [name, rule] : kernel == "update" ? update_cases() : UpdateCases{}) {
    if (plans_updates(*backend, rule))
      attempt(name, outcome, [&, rule = rule] { return check_update(*backend, rule, device); });
  }
  if (kernel == "batch" && (backend->plan_gather() || backend->plan_loss() || backend->plan_reduce()))
    attempt("odd sizes", outcome, [&] { return check_batch_kernels({backend, device}, device); });
  return outcome;
}

}  // namespace pragmanet::check
