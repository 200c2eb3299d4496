#pragma once

#include <string>
#include <vector>

#include "ops/operation.hpp"

namespace pragmanet::check {

/// Operations that run one after another. The first is under test; any others shape its gradient, or fuse
/// with it.
struct Case {
  std::string name;
  std::vector<Operation> chain;
  Index samples = 1;
  bool quick = false;        ///< Small enough for a simulator, and for the start of every benchmark.
  bool first_layer = false;  ///< Nobody wants the gradient of its input.
  bool inference = false;    ///< It is about a kernel that has no backward pass.
};

inline Activation activation_of(const Operation& operation) {
  return std::visit(
      [](const auto& op) {
        if constexpr (requires { op.activation; }) return op.activation;
        return Activation::none;
      },
      operation);
}

/// Shapes that are awkward on purpose: they fill no tile, or just cross a limit at which a kernel changes its
/// way.
std::vector<Case> all_cases();

}  // namespace pragmanet::check
