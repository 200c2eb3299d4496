#pragma once

#include "ops/op_kernel.hpp"

namespace pragmanet {

/// softmax(scale q k^T + bias) v for each head, without ever storing the scores. Each row of pixels is a
/// sequence of its own, and its channels are the heads' side by side. The inputs are q, k and v, or else one
/// that has all three side by side; and then any bias, [period][queries][keys], which the heads of all rows
/// take in turn.
struct Attention {
  static constexpr std::string_view kName = "attention";
  Shape input;  ///< The first.
  Index heads = 1;
  double scale = 1;
  bool packed = true;
  Index keys = input.width;
  Index value_channels = channels();
  Index period = 0;  ///< 0 without a bias.

  Index channels() const { return packed ? input.channels / 3 : input.channels; }
  Index rows() const { return input.depth * input.height; }
  Shape output() const { return input.with_channels(value_channels); }
  bool operator==(const Attention&) const = default;
  double flops() const { return 2.0 * input.pixels() * keys * (channels() + value_channels); }

  std::vector<TensorSpec> inputs() const {
    std::vector<TensorSpec> all{{input}};
    if (!packed) {
      for (const Index width : {input.channels, value_channels})
        all.push_back({{width, input.height, keys, input.depth}});
    }
    if (period > 0) all.push_back({{keys, period, input.width}});
    return all;
  }

  static Attention read(const auto& in) {
    in.allow({"heads", "scale"});
    const Index count = std::ssize(in.inputs);
    in.require(count <= 4, "from", "attention reads q, k and v, together or apart, and perhaps a bias");
    Attention op{in.inputs.front().shape, in.number("heads", kExtent, 1), 1, count < 3};
    if (!op.packed) op.keys = in.inputs[1].shape.width, op.value_channels = in.inputs[2].shape.channels;
    if (count % 2 == 0) op.period = in.inputs.back().shape.height;
    in.require(
        op.input.channels % (op.packed ? 3 * op.heads : op.heads) == 0 && op.value_channels % op.heads == 0,
        "heads", "{} heads must divide the channels of each of q, k and v", op.heads);
    op.scale = in.number("scale", kFloat, 1 / std::sqrt(op.channels() / op.heads));
    for (Index i = 1; i < count; ++i) {
      in.require(in.inputs[i].shape == op.inputs()[i].shape, "from", "'{}' gives {}, but must give {}",
                 in.inputs[i].name, to_string(in.inputs[i].shape), to_string(op.inputs()[i].shape));
    }
    in.require(op.period == 0 || op.rows() * op.heads % op.period == 0, "from",
               "the bias's height must divide the heads of all rows");
    return op;
  }

  template <class Case>
  static std::vector<Case> cases() {
    using namespace for_cases;
    return {
        {"packed", {Attention{{30, 1, 7}, 2, 0.5}}, 2, kQuick},
        {"windows with a bias for each head", {Attention{{18, 3, 4}, 2, 0.7, true, 4, 6, 2}}, 2, kQuick},
        {"apart, with other lengths", {Attention{{6, 2, 5}, 3, 1, false, 19, 51, 6}}, 2},
        {"wide heads, and several blocks of keys", {Attention{{306, 1, 67}, 2, 0.2}}, 1},
        {"wide heads that share a large bias", {Attention{{70, 2, 35}, 2, 0.2, false, 67, 68, 1}}, 2},
        {"several blocks of queries", {Attention{{99, 1, 101}, 1, 0.3}}, 2},
    };
  }
};

/// Where a call's q, k, v and bias lie, and their gradients, which are null if nobody wants them.
template <class T>
struct AttentionOperands {
  AttentionOperands(const Attention& op, const Request& request, const Call& call) {
    for (Index i = 0; i < (op.period > 0 ? 4 : 3); ++i) {
      const Index input = i == 3      ? std::ssize(call.inputs) - 1
                          : op.packed ? 0
                                      : i,
                  first = op.packed && i < 3 ? i * op.channels() : 0;
      values[i] = call.input<T>(input) + first;
      if (request.gradient_of(input) != Write::skip) gradients[i] = call.input_gradient<T>(input) + first;
      adds[i] = request.gradient_of(input) == Write::add;
    }
  }

  std::array<const T*, 4> values{};
  std::array<T*, 4> gradients{};
  std::array<bool, 4> adds{};
};

namespace loops {

// Of head g, counted through all rows and samples: L queries and M keys of D numbers, and M values of E. A
// pixel of q or k has QP numbers, and one of v has VP. `totals` [heads][L] holds the logarithm of each
// softmax's sum.

template <class T>
T inner_product(Index count, const T* a, const T* b) {
  T sum = 0;
  for (Index i = 0; i < count; ++i) sum += a[i] * b[i];
  return sum;
}

/// Where a head's part of a pixel starts.
constexpr Index head_place(Index g, Index heads, Index pixel, Index pixels, Index pitch, Index width) {
  return (g / heads * pixels + pixel) * pitch + g % heads * width;
}

/// `each` is the heads of one sample.
template <class T>
T bias_at(const T* bias, Index g, Index each, Index period, Index L, Index M, Index i, Index j) {
  return bias ? bias[((g / each * period + g % period) * L + i) * M + j] : 0;
}

template <class T>
void attention_forward(int device, const Attention& op, Index samples, const AttentionOperands<T>& t,
                       T* totals, T* y) {
  const Index H = op.heads, each = op.rows() * H, L = op.input.width, M = op.keys, period = op.period;
  const Index D = op.channels() / H, E = op.value_channels / H, QP = op.input.channels,
              VP = op.packed ? QP : H * E;
  const T *q = t.values[0], *k = t.values[1], *v = t.values[2], *bias = t.values[3], scale = T(op.scale);
#pragma omp target teams distribute parallel for collapse(2) device(device) \
    is_device_ptr(q, k, v, bias, totals, y)
  for (Index g = 0; g < samples * each; ++g) {
    for (Index i = 0; i < L; ++i) {
      T* out = y + head_place(g, H, i, L, H * E, E);
      for (Index e = 0; e < E; ++e) out[e] = 0;
      T top = std::numeric_limits<T>::lowest(), sum = 0;
      for (Index j = 0; j < M; ++j) {  // What has been summed fades when a larger score comes.
        const T score =
            scale * inner_product(D, q + head_place(g, H, i, L, QP, D), k + head_place(g, H, j, M, QP, D)) +
            bias_at(bias, g, each, period, L, M, i, j);
        const T fade = score > top ? std::exp(top - score) : 1,
                weight = score > top ? 1 : std::exp(score - top);
        top = score > top ? score : top;
        sum = sum * fade + weight;
        for (Index e = 0; e < E; ++e) out[e] = out[e] * fade + weight * v[head_place(g, H, j, M, VP, E) + e];
      }
      for (Index e = 0; e < E; ++e) out[e] /= sum;
      totals[g * L + i] = top + std::log(sum);
    }
  }
}

/// The gradient of operand `of`. An owner is a query for q and the bias, and a key for k and v. For the bias
/// it has all the heads that share it.
template <class T>
void attention_backward(int device, const Attention& op, Index samples, const AttentionOperands<T>& t, int of,
                        const T* totals, const T* y, const T* dy) {
  const Index H = op.heads, each = op.rows() * H, L = op.input.width, M = op.keys, period = op.period;
  const Index D = op.channels() / H, E = op.value_channels / H, QP = op.input.channels,
              VP = op.packed ? QP : H * E;
  const T *q = t.values[0], *k = t.values[1], *v = t.values[2], *bias = t.values[3], scale = T(op.scale);
  const bool by_query = of == 0 || of == 3, add = t.adds[of];
  const Index groups = of == 3 ? period : each, owners = by_query ? L : M, others = by_query ? M : L;
  const Index width = of == 3 ? M : of == 2 ? E : D;
  T* gradient = t.gradients[of];
#pragma omp target teams distribute parallel for collapse(2) device(device) \
    is_device_ptr(q, k, v, bias, totals, y, dy, gradient)
  for (Index group = 0; group < samples * groups; ++group) {
    for (Index own = 0; own < owners; ++own) {
      T* out = gradient + (of == 3 ? (group * L + own) * M
                                   : head_place(group, H, own, owners, of == 2 ? VP : QP, width));
      for (Index c = 0; c < width && !add; ++c) out[c] = 0;
      for (Index g = group / groups * each + group % groups; g < (group / groups + 1) * each; g += groups) {
        for (Index other = 0; other < others; ++other) {
          const Index i = by_query ? own : other, j = by_query ? other : own,
                      result = head_place(g, H, i, L, H * E, E);
          const T *query = q + head_place(g, H, i, L, QP, D), *key = k + head_place(g, H, j, M, QP, D);
          const T weight = std::exp(scale * inner_product(D, query, key) +
                                    bias_at(bias, g, each, period, L, M, i, j) - totals[g * L + i]);
          const T d_score = weight * (inner_product(E, dy + result, v + head_place(g, H, j, M, VP, E)) -
                                      inner_product(E, dy + result, y + result));
          if (of == 3) out[j] += d_score;
          for (Index c = 0; c < width && of < 3; ++c)
            out[c] += of == 2 ? weight * dy[result + c] : scale * d_score * (of == 0 ? key : query)[c];
        }
      }
    }
  }
}

template <class T>
class LoopsKernel<T, Attention> final : public OpKernel<Attention, Device> {
 public:
  using OpKernel::OpKernel;

  Needs needs() const override {
    return {.state_bytes = bytes_of<T>(request_.slice * op_.input.pixels() * op_.heads)};
  }

  void forward(const Call& call) override {
    attention_forward<T>(engine_.id, op_, call.samples, {op_, request_, call}, array_at<T>(call.state, 0),
                         Tensors<T>(call).y);
  }
  void data_gradient(const Call& call) override {
    const AttentionOperands<T> operands(op_, request_, call);
    const Tensors<T> t(call);
    for (int of = 0; of < 4; ++of) {
      if (operands.gradients[of])
        attention_backward<T>(engine_.id, op_, call.samples, operands, of, array_at<T>(call.state, 0), t.y,
                              t.dy);
    }
  }
};

}  // namespace loops
}  // namespace pragmanet
