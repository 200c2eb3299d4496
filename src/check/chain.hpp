// Runs a case's kernels, forward and backward, as the kernel contract allows at its least forgiving.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "backend/planner.hpp"
#include "check/cases.hpp"

namespace pragmanet::check {

using Values = std::vector<double>;

enum class Numbers : std::uint8_t {
  integers,  ///< Small ones, whose sums are exact in any order. They also make ties, and zeros for ReLU.
  reals,
};

/// A case's inputs. Every value is exact as a float, and each but the parameters as a `scalar` too.
struct Inputs {
  Inputs(const Case& test, Numbers numbers, std::uint64_t seed, Scalar scalar = Scalar::float32);

  Values x, dy;
  std::vector<Values> others;  ///< The further inputs: labels, targets or branches.
  std::vector<Values> parameters;
  // What the gradient buffers hold beforehand, when they are added to.
  Values old_dx;
  std::vector<Values> old_others;
  std::vector<Values> old_gradients;
};

inline constexpr Index kSpareSamples = 2;  ///< By which a later slice is shorter than planned.

struct Trial {
  bool backward = true;
  bool add = false;  ///< To the gradients, as in a later slice.
  bool fuse = false;
  bool frozen = false;      ///< No weight gradient is wanted.
  bool after_relu = false;  ///< The input's gradient is masked: by the first kernel, or else afterwards.
};

struct NamedValues {
  std::string name;
  Values values;
};

/// The outputs, then the gradients. Throws if a kernel writes out of bounds.
std::vector<NamedValues> run_chain(const Case& test, const Inputs& inputs, const Trial& trial,
                                   const Planner& planner, const Device& device, Scalar scalar);

}  // namespace pragmanet::check
