// Makes a handler for a whole warp out of a function of one lane's values.
#pragma once

#include <array>
#include <type_traits>
#include <utility>

#include "ptx/warp.hpp"

namespace gpusim {

template <class T>
constexpr std::array<T, kWarpSize> kLaneBit = [] {
  std::array<T, kWarpSize> bits;
  for (int lane = 0; lane < kWarpSize; ++lane) bits[lane] = T{1} << lane;
  return bits;
}();

// How a T is held in a register.
template <class T>
using Slot = std::conditional_t<(sizeof(T) < 4), uint32_t, T>;

template <class T>
struct Source {
  const Slot<T>* values;
  Source(const Warp& warp, Operand operand) : values(warp.row<Slot<T>>(operand)) {}
  T operator[](int lane) const { return T(values[lane]); }
};

template <>
struct Source<bool> {
  Mask bits;
  Source(const Warp& warp, Operand operand) : bits(*warp.row<Mask>(operand)) {}
  bool operator[](int lane) const { return bits & kLaneBit<Mask>[lane]; }
};

inline void set_predicate(Warp& warp, Operand operand, Mask lanes, Mask value) {
  Mask& bits = *warp.row<Mask>(operand);
  bits = (bits & ~lanes) | (value & lanes);
}

template <class Word>
[[gnu::noinline]] void blend(Word* __restrict to, const Word* __restrict from, Mask lanes) {
  for (int lane = 0; lane < kWarpSize; ++lane) {
    const Word chosen = -Word((lanes & kLaneBit<Word>[lane]) != 0);
    to[lane] = (from[lane] & chosen) | (to[lane] & ~chosen);
  }
}

// Sets a register to value(lane) in the given lanes. `value` is called for all 32, which lets the loop be
// vectorised: it must be harmless on any bits, and may read the register only at its own lane.
template <class T>
[[gnu::always_inline]] inline void set_lanes(Warp& warp, Operand operand, Mask lanes, auto value) {
  if constexpr (std::is_same_v<T, bool>) {
    Mask bits = 0;
    for (int lane = 0; lane < kWarpSize; ++lane) bits |= -Mask(value(lane)) & kLaneBit<Mask>[lane];
    set_predicate(warp, operand, lanes, bits);
  } else {
    using Word = std::conditional_t<sizeof(T) == 8, uint64_t, uint32_t>;
    alignas(64) Slot<T> spare[kWarpSize];
    Slot<T>* out = lanes == kAllLanes ? warp.row<Slot<T>>(operand) : spare;
#pragma GCC ivdep
    // NOLINTNEXTLINE(bugprone-signed-char-misuse): an s8 extends its sign.
    for (int lane = 0; lane < kWarpSize; ++lane) out[lane] = T(value(lane));
    if (lanes != kAllLanes) blend(warp.row<Word>(operand), reinterpret_cast<Word*>(spare), lanes);
  }
}

template <class Lambda, class Result, class... Inputs>
struct Lanewise {
  // Operand 0 becomes Lambda()(operand 1, operand 2, ...).
  static void run(Warp& warp, const Instruction& in, Mask lanes) {
    read(warp, in, lanes, std::index_sequence_for<Inputs...>());
  }

  template <size_t... I>
  static void read(Warp& warp, const Instruction& in, Mask lanes, std::index_sequence<I...>) {
    apply(warp, in.operands[0], lanes, Source<Inputs>(warp, in.operands[I + 1])...);
  }
  static void apply(Warp& warp, Operand result, Mask lanes, Source<Inputs>... sources) {
    set_lanes<Result>(warp, result, lanes, [=](int lane) { return Lambda()(sources[lane]...); });
  }
};

template <class Lambda, class Result, class... Inputs>
constexpr Handler run_lanewise = Lanewise<Lambda, Result, Inputs...>::run;

}  // namespace gpusim
