#pragma once

#include <cmath>

#include "ops/op_kernel.hpp"

namespace pragmanet {

/// An operator on two inputs, element by element. Along an axis where one has a size of 1, that serves all of
/// the other.
struct Broadcast {
  enum class Kind : std::uint8_t { add, subtract, multiply, divide, max, min, prelu, power };
  static constexpr std::array kOperators{"add", "subtract", "multiply", "divide",
                                         "max", "min",      "prelu",    "power"};

  static constexpr std::string_view kName = "arithmetic";
  Shape input, second;
  Kind kind = Kind::add;

  Shape output() const {
    return {std::max(input.channels, second.channels), std::max(input.height, second.height),
            std::max(input.width, second.width), std::max(input.depth, second.depth)};
  }
  bool is_linear() const { return kind == Kind::add || kind == Kind::subtract; }
  Kernel::Needs needs() const {
    return {.backward_reads_inputs = !is_linear(), .backward_reads_outputs = false};
  }
  bool operator==(const Broadcast&) const = default;
  bool keeps_integers() const { return kind != Kind::divide && kind != Kind::power; }
  std::vector<TensorSpec> inputs() const { return {{input}, {second}}; }

  static Broadcast read(const auto& in) {
    in.allow({"operator"});
    in.require(in.inputs.size() == 2, "from", "this layer has two inputs, such as 'from: [a, b]'");
    const Broadcast op{in.inputs.front().shape, in.inputs.back().shape,
                       in.choice("operator", numbered<Kind>(kOperators))};
    for (const auto axis : {&Shape::channels, &Shape::height, &Shape::width, &Shape::depth}) {
      in.require(op.input.*axis == op.second.*axis || op.input.*axis == 1 || op.second.*axis == 1, "from",
                 "{} and {} differ along an axis where neither is 1", to_string(op.input),
                 to_string(op.second));
    }
    return op;
  }

  template <class Case>
  static std::vector<Case> cases() {
    using namespace for_cases;
    return {
        {"a factor for each channel", {Broadcast{{19, 4, 3}, {19}, Kind::multiply}}, 3, kQuick},
        {"a term for each pixel", {Broadcast{{1, 4, 3}, {19, 4, 3}, Kind::subtract}}, 3, kQuick},
        {"rows and columns", {Broadcast{{5, 4, 1, 2}, {5, 1, 3}, Kind::add}}, 2},
        {"whole vectors, and a factor for each pixel", {Broadcast{{40, 3, 5}, {1, 3, 5}, Kind::multiply}}, 3},
        {"a term for each channel of many pixels", {Broadcast{{8, 23, 29}, {8}, Kind::add}}, 2},
        {"same shapes", {Broadcast{{7, 3}, {7, 3}, Kind::add}}, 2},
        {"one divisor", {Broadcast{{11, 2, 3}, {1}, Kind::divide}}, 2},
        {"largest", {Broadcast{{9, 2}, {9}, Kind::max}}, 2},
        {"smallest", {Broadcast{{9}, {9, 2}, Kind::min}}, 2},
        {"PReLU", {Broadcast{{5, 4, 3}, {5}, Kind::prelu}}, 3},
        {"an exponent for each channel", {Broadcast{{5, 4, 3}, {5}, Kind::power}}, 2},
    };
  }
};

/// A NaN in either is passed on.
template <class T>
constexpr T combined_by(Broadcast::Kind kind, T a, T b) {
  using enum Broadcast::Kind;
  if (kind == add || kind == subtract) return kind == add ? a + b : a - b;
  if (kind == multiply || kind == divide) return kind == multiply ? a * b : a / b;
  if (kind == prelu) return a > 0 ? a : a * b;
  if (kind == power) return std::pow(a, b);
  return a != a || (kind == max ? a > b : a < b) ? a : b;
}

/// By a, or else by b. A tie is shared.
template <class T>
constexpr T derivative_of(Broadcast::Kind kind, bool by_a, T a, T b) {
  using enum Broadcast::Kind;
  if (kind == add || kind == subtract) return kind == add || by_a ? 1 : -1;
  if (kind == multiply) return by_a ? b : a;
  if (kind == divide) return by_a ? 1 / b : -a / b / b;
  if (kind == prelu) return a > 0 ? (by_a ? 1 : 0) : (by_a ? b : a);
  if (kind == power && by_a) return b == 0 ? 0 : b * std::pow(a, b - 1);
  if (kind == power) return a == 0 && b >= 0 ? 0 : std::pow(a, b) * std::log(a);
  return a == b ? T(0.5) : ((a > b) == (kind == max)) == by_a ? 1 : 0;
}

/// The place of an element in a tensor [N][D][H][W][C], which may be repeated along any axis of size 1.
constexpr Index broadcast_place(Index D, Index H, Index W, Index C, Index n, Index d, Index h, Index w,
                                Index c) {
  return (((n * D + (D > 1 ? d : 0)) * H + (H > 1 ? h : 0)) * W + (W > 1 ? w : 0)) * C + (C > 1 ? c : 0);
}

namespace loops {

template <class T>
void broadcast_forward(int device, const Broadcast& op, Index samples, const T* a, const T* b, T* y) {
  const Index D = op.output().depth, H = op.output().height, W = op.output().width, C = op.output().channels;
  const Index AD = op.input.depth, AH = op.input.height, AW = op.input.width, AC = op.input.channels;
  const Index BD = op.second.depth, BH = op.second.height, BW = op.second.width, BC = op.second.channels;
  const Broadcast::Kind kind = op.kind;
#pragma omp target teams distribute parallel for device(device) is_device_ptr(a, b, y)
  for (Index i = 0; i < samples * D * H * W * C; ++i) {
    const Index c = i % C, w = i / C % W, h = i / C / W % H, d = i / C / W / H % D, n = i / C / W / H / D;
    y[i] = combined_by(kind, a[broadcast_place(AD, AH, AW, AC, n, d, h, w, c)],
                       b[broadcast_place(BD, BH, BW, BC, n, d, h, w, c)]);
  }
}

/// Of `own`, which is the first input if `by_a`. Each element sums over the outputs that it served.
template <class T>
void broadcast_backward(int device, const Broadcast& op, Index samples, bool by_a, const T* own,
                        const T* other, const T* dy, T* gradient, bool add) {
  const Shape mine = by_a ? op.input : op.second, theirs = by_a ? op.second : op.input;
  const Index D = op.output().depth, H = op.output().height, W = op.output().width, C = op.output().channels;
  const Index AD = mine.depth, AH = mine.height, AW = mine.width, AC = mine.channels;
  const Index BD = theirs.depth, BH = theirs.height, BW = theirs.width, BC = theirs.channels;
  const Broadcast::Kind kind = op.kind;
  const bool reads = !op.is_linear();
#pragma omp target teams distribute parallel for device(device) is_device_ptr(own, other, dy, gradient)
  for (Index i = 0; i < samples * AD * AH * AW * AC; ++i) {
    const Index c0 = i % AC, w0 = i / AC % AW, h0 = i / AC / AW % AH, d0 = i / AC / AW / AH % AD,
                n = i / AC / AW / AH / AD;
    T sum = add ? gradient[i] : 0;
    for (Index d = d0; d < d0 + D / AD; ++d) {
      for (Index h = h0; h < h0 + H / AH; ++h) {
        for (Index w = w0; w < w0 + W / AW; ++w) {
          for (Index c = c0; c < c0 + C / AC; ++c) {
            const T x = reads ? own[i] : 0,
                    z = reads ? other[broadcast_place(BD, BH, BW, BC, n, d, h, w, c)] : 0;
            sum += dy[broadcast_place(D, H, W, C, n, d, h, w, c)] *
                   derivative_of(kind, by_a, by_a ? x : z, by_a ? z : x);
          }
        }
      }
    }
    gradient[i] = sum;
  }
}

template <class T>
class LoopsKernel<T, Broadcast> final : public OpKernel<Broadcast, Device> {
 public:
  using OpKernel::OpKernel;

  void forward(const Call& call) override {
    broadcast_forward(engine_.id, op_, call.samples, call.input<T>(0), call.input<T>(1), Tensors<T>(call).y);
  }
  void data_gradient(const Call& call) override {
    for (const Index i : {0, 1}) {
      if (request_.gradient_of(i) == Write::skip) continue;
      broadcast_backward<T>(engine_.id, op_, call.samples, i == 0, call.input<T>(i), call.input<T>(1 - i),
                            Tensors<T>(call).dy, call.input_gradient<T>(i),
                            request_.gradient_of(i) == Write::add);
    }
  }
};

}  // namespace loops
}  // namespace pragmanet
