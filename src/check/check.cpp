#include "check/check.hpp"

#include <algorithm>
#include <limits>

#include "backend/loops/backend.hpp"
#include "check/compare.hpp"
#include "check/step_kernels.hpp"

namespace pragmanet::check {
namespace {

class Comparison {
 public:
  Comparison(const Case& test, const std::shared_ptr<Backend>& backend, const Device& device)
      : test_(test), planner_(backend, device), device_(device) {}

  double run() const {
    const bool exact = !std::holds_alternative<SoftmaxLoss>(test_.chain.back());
    double worst = 0;
    for (const bool fuse : {false, true}) {
      if (fuse && test_.chain.size() == 1) break;
      for (const bool add : {false, true}) {
        trial("with integers", Inputs(test_, Numbers::integers, 1), {.add = add, .fuse = fuse},
              exact ? 0 : kTolerance);
      }
      worst = std::max(worst, with_reals(fuse));
      Inputs diverged(test_, Numbers::integers, 2);
      diverged.x[diverged.x.size() / 2] = std::numeric_limits<double>::quiet_NaN();
      trial("with a NaN", diverged, {.backward = false, .fuse = fuse}, exact ? 0 : kTolerance);
    }
    return worst;
  }

 private:
  double trial(const char* name, const Inputs& inputs, const Trial& trial, double tolerance) const {
    const Planner oracle(loops::make_backend<double>(host_device()), host_device());
    try {
      return compare(run_chain<float>(test_, inputs, trial, planner_, device_),
                     run_chain<double>(test_, inputs, trial, oracle, host_device()), tolerance);
    } catch (const Error& error) {
      throw Error("{}{}{}, {}", name, trial.add ? ", adding" : "", trial.fuse ? ", fused" : "", error.what());
    }
  }

  /// Rounding can tip a ReLU or a pooling choice in a correct kernel, but not for three seeds running.
  double with_reals(bool fuse) const {
    for (std::uint64_t seed = 1;; ++seed) {
      try {
        return trial("with reals", Inputs(test_, Numbers::reals, seed), {.fuse = fuse}, kTolerance);
      } catch (const Error&) {
        if (seed == 3) throw;
      }
    }
  }

  const Case& test_;
  Planner planner_;
  const Device& device_;
};

bool plans(Backend& backend, const Case& test) {
  const Request request{.slice = test.samples,
                        .input_gradient = test.first_layer ? Write::skip : Write::overwrite,
                        .weight_gradient = !parameters_of(test.chain.front()).empty()};
  return backend.plan(test.chain, request) != nullptr;
}

}  // namespace

std::vector<std::string> kernel_names() {
  std::vector<std::string> names;
  for (const Case& test : all_cases()) {
    const std::string name(name_of(test.chain.front()));
    if (std::ranges::count(names, name) == 0) names.push_back(name);
  }
  names.insert(names.end(), {"sgd", "batch"});
  return names;
}

std::optional<Outcome> check_kernel(const std::string& kernel, const std::shared_ptr<Backend>& backend,
                                    const Device& device, bool quick) {
  Outcome outcome;
  const auto attempt = [&](const std::string& name, const auto& check) {
    try {
      outcome.worst_error = std::max(outcome.worst_error, check());
      ++outcome.passed;
    } catch (const Error& error) {
      outcome.failures.push_back(fmt::format("case '{}': {}", name, error.what()));
    }
  };
  if (kernel == "sgd" && plans_updates(*backend))
    attempt("three ranges", [&] { return check_update(*backend, device); });
  if (kernel == "batch" && backend->name() == "loops")
    attempt("odd sizes", [&] { return check_batch_kernels(device); });
  for (const Case& test : all_cases()) {
    if (name_of(test.chain.front()) == kernel && (test.quick || !quick) && plans(*backend, test)) {
      attempt(test.name, [&] { return Comparison(test, backend, device).run(); });
    }
  }
  return outcome.passed > 0 || !outcome.failures.empty() ? std::optional(outcome) : std::nullopt;
}

}  // namespace pragmanet::check
