#pragma once

#include <span>

#include "backend/tuned/cpu/tiles.hpp"

namespace pragmanet::cpu {

inline Gate gate_of(const Swish& op) { return {op.hard ? Gate::Kind::hard_swish : Gate::Kind::silu}; }

/// What a kernel takes in on its way to memory: gate(its result + any joined tensor).
struct Tail {
  /// After a layer that may have a ReLU of its own, and from the operations that follow it.
  static Tail after(bool relu, std::span<const Operation> rest) {
    constexpr Gate kRelu{.least = 0};
    if (relu || rest.empty()) return {0, false, relu ? kRelu : Gate{}};
    if (const auto* join = std::get_if<Join>(&rest.front())) return {1, true, join->relu ? kRelu : Gate{}};
    if (const auto* swish = std::get_if<Swish>(&rest.front())) return {1, false, gate_of(*swish)};
    const auto* rescale = std::get_if<Rescale>(&rest.front());
    if (rescale && *rescale == Rescale::between(rescale->input, 0, rescale->most))
      return {1, false, {.least = 0, .most = rescale->most}};
    return {};
  }

  bool has_relu() const { return gate.least == 0; }

  Index operations = 0;
  bool joins = false;
  Gate gate;
};

}  // namespace pragmanet::cpu
