// Whatever needs an exponential: smooth activations, and an LSTM's cells.
#pragma once

#include "backend/tuned/cpu/tiles/finish.hpp"
#include "ops/operation.hpp"

namespace pragmanet::cpu {

/// exp(x) - `less` to about 2 units in the last place, for x within kExpReach of 0. NaN passes
/// through.
template <int N>
PRAGMANET_INLINE Vector<float, N> exp_less(Vector<float, N> x, float less) {
  using Floats = Vector<float, N>;
  constexpr float kLog2E = 1.44269504F, kLn2High = 0.693359375F, kLn2Low = -2.12194440e-4F;
  constexpr float kRounder = 0x1.8p23F;  // Adding it leaves a whole number in the lowest bits.
  x = between(x, -kExpReach, kExpReach);
  const Floats shifted = x * kLog2E + kRounder, n = shifted - kRounder, r = x - n * kLn2High - n * kLn2Low;
  const Floats rr = r * r;  // Estrin's scheme, for its short chain.
  const Floats series = r + rr * ((0.5F + r * (1.0F / 6)) + rr * ((1.0F / 24 + r * (1.0F / 120)) +
                                                                  rr * (1.0F / 720 + r * (1.0F / 5040))));
  const auto power =
      reinterpret_cast<Floats>((reinterpret_cast<Vector<std::uint32_t, N>>(shifted) + 127) << 23);
  return power * series + (power - less);
}

template <int N>
PRAGMANET_INLINE Vector<float, N> expm1(Vector<float, N> x) {
  return exp_less<N>(x, 1);
}

template <int N>
PRAGMANET_INLINE Vector<float, N> sigmoid(Vector<float, N> x) {
  return 1 / (2 + expm1<N>(-x));
}

template <int N>
PRAGMANET_INLINE Vector<float, N> tanh(Vector<float, N> x) {
  const Vector<float, N> grown = expm1<N>(x + x);
  return grown / (grown + 2);
}

template <int N>
PRAGMANET_INLINE void activate_lanes(Activation activation, const float* from, float* to) {
  using Kind = Activation::Kind;
  const Vector<float, N> x = load<N>(from);
  Vector<float, N> y = x;
  if (activation.kind == Kind::relu) y = x < 0 ? Vector<float, N>{} : x;
  if (activation.kind == Kind::leaky_relu) y = x < 0 ? activation.scale * x : x;
  if (activation.kind == Kind::sigmoid) y = sigmoid<N>(x);
  if (activation.kind == Kind::tanh) y = activation.scale * tanh<N>(x);
  if (activation.kind == Kind::selu)
    y = x < 0 ? static_cast<float>(-kSeluFloor) * expm1<N>(x) : static_cast<float>(kSeluScale) * x;
  store(to, y);
}

template <class Isa>
void activate_range(Activation activation, Index count, const float* x, float* y) {
  Index i = 0;
  for (; i + Isa::kLanes <= count; i += Isa::kLanes) activate_lanes<Isa::kLanes>(activation, x + i, y + i);
  for (; i < count; ++i) activate_lanes<1>(activation, x + i, y + i);
}

template <int N>
PRAGMANET_INLINE Vector<float, N> load_if(bool wanted, const float* array, Index at) {
  return wanted ? load<N>(array + at) : Vector<float, N>{};
}

PRAGMANET_INLINE Index output_of(const loops::LstmStep<float>& step, Index n) {
  return loops::output_row(step.order, n, step.length, step.time, step.last_only) * step.width;
}

/// Cells h to h + N of sample n. `loops` has the same formulas.
template <int N>
PRAGMANET_INLINE void cells_forward(const loops::LstmStep<float>& step, Index n, Index h) {
  const Index H = step.width, at = (step.row + n) * H + h, own = n * H + h, product = n * 4 * H + h;
  const bool later = step.time > 0, peeps = step.peepholes != nullptr;
  float* gate = step.gates + 4 * (at - h) + h;
  const auto old = load_if<N>(later, step.memories, step.earlier_row * H + own);
  const auto i = sigmoid<N>(load<N>(gate) + load_if<N>(later, step.recurrent, product) +
                            load_if<N>(peeps, step.peepholes, h) * old);
  const auto f = sigmoid<N>(load<N>(gate + H) + load_if<N>(later, step.recurrent, product + H) +
                            load_if<N>(peeps, step.peepholes, H + h) * old);
  const auto g = tanh<N>(load<N>(gate + 2 * H) + load_if<N>(later, step.recurrent, product + 2 * H));
  const auto cell = f * old + i * g;
  const auto o = sigmoid<N>(load<N>(gate + 3 * H) + load_if<N>(later, step.recurrent, product + 3 * H) +
                            load_if<N>(peeps, step.peepholes, 2 * H + h) * cell);
  const auto output = o * tanh<N>(cell);
  store(gate, i);
  store(gate + H, f);
  store(gate + 2 * H, g);
  store(gate + 3 * H, o);
  store(step.memories + at, cell);
  store(step.before + at, load_if<N>(later, step.hidden, own));
  store(step.hidden + own, output);
  store(step.y + output_of(step, n) + h, output);
}

/// Gradients fade along a sequence, and many processors take a hundred times as long over a subnormal number.
template <int N>
PRAGMANET_INLINE Vector<float, N> unless_faded(Vector<float, N> x) {
  return ((x < 1e-30F) & (x > -1e-30F)) ? Vector<float, N>{} : x;
}

template <int N>
PRAGMANET_INLINE void cells_backward(const loops::LstmStep<float>& step, Index n, Index h) {
  const Index H = step.width, at = (step.row + n) * H + h, own = n * H + h;
  const bool earlier = n < step.continuing, peeps = step.peepholes != nullptr;
  float *gate = step.gates + 4 * (at - h) + h, *copy = step.recurrent + n * 4 * H + h,
        *sums = step.peephole_sums + n * 3 * H + h;
  const auto i = load<N>(gate), f = load<N>(gate + H), g = load<N>(gate + 2 * H), o = load<N>(gate + 3 * H);
  const auto cell = load<N>(step.memories + at),
             old = load_if<N>(step.time > 0, step.memories, step.earlier_row * H + own),
             squashed = tanh<N>(cell);
  const auto d_hidden = load_if<N>(earlier, step.hidden, own) +
                        load_if<N>(!step.last_only || !earlier, step.dy, output_of(step, n) + h);
  const auto d_o = unless_faded<N>(d_hidden * squashed * o * (1 - o));
  const auto d_cell =
      unless_faded<N>(load_if<N>(earlier, step.carry, own) + d_hidden * o * (1 - squashed * squashed) +
                      d_o * load_if<N>(peeps, step.peepholes, 2 * H + h));
  const Vector<float, N> d[4]{d_cell * g * i * (1 - i), d_cell * old * f * (1 - f), d_cell * i * (1 - g * g),
                              d_o};
  store(step.carry + own, d_cell * f + d[0] * load_if<N>(peeps, step.peepholes, h) +
                              d[1] * load_if<N>(peeps, step.peepholes, H + h));
  for (Index k = 0; k < 4; ++k) {
    store(gate + k * H, d[k]);
    store(copy + k * H, d[k]);
  }
  store(sums, load_if<N>(earlier, sums, 0) + d[0] * old);
  store(sums + H, load_if<N>(earlier, sums, H) + d[1] * old);
  store(sums + 2 * H, load_if<N>(earlier, sums, 2 * H) + d_o * cell);
}

template <class Isa>
void lstm_cells(const loops::LstmStep<float>& shared_step, Index n, bool forward) {
  constexpr int kLanes = Isa::kLanes;
  const loops::LstmStep<float> step = shared_step;  // A copy that the stores cannot alias.
  Index h = 0;
  for (; h + kLanes <= step.width; h += kLanes) {
    // The next sample's output lies a whole sequence away, where the processor doesn't look.
    if (n + 1 < step.samples) __builtin_prefetch((forward ? step.y : step.dy) + output_of(step, n + 1) + h);
    forward ? cells_forward<kLanes>(step, n, h) : cells_backward<kLanes>(step, n, h);
  }
  for (; h < step.width; ++h) forward ? cells_forward<1>(step, n, h) : cells_backward<1>(step, n, h);
}

}  // namespace pragmanet::cpu
