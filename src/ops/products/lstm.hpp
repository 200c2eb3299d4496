#pragma once

#include "ops/products/dense.hpp"

namespace pragmanet {

/// An LSTM along each row of pixels, from zeros. Gates lie in PyTorch's order: input, forget, cell, output.
/// Peepholes let the first two see the old cell, and the last the new one. If it skips padding, a second
/// input has the tokens, and a sequence ends with its last one that isn't 0. Beyond that the output is zero.
///   parameters  [4 hidden][channels], [4 hidden][hidden], bias [4 hidden], and any peepholes [3][hidden]
struct Lstm {
  static constexpr std::string_view kName = "lstm";
  Shape input;
  Index hidden = 1;
  bool peepholes = false;
  bool last_only = false;  ///< The output is the last step's alone.
  bool skips_padding = false;
  bool gives_cell = false;  ///< With `last_only`: the cell takes the output's place.

  Index rows() const { return input.depth * input.height; }
  Shape output() const { return {hidden, input.height, last_only ? 1 : input.width, input.depth}; }
  bool operator==(const Lstm&) const = default;
  double flops() const { return 2.0 * 4 * hidden * input.channels * input.pixels() + recurrent_flops(); }
  double recurrent_flops() const { return 2.0 * 4 * hidden * hidden * input.pixels(); }

  std::vector<TensorSpec> inputs() const {
    if (!skips_padding) return {{input}};
    return {{input}, {input.with_channels(1), TensorSpec::Type::token}};
  }

  std::vector<ParameterSpec> parameters() const {
    using enum ParameterSpec::Role;
    std::vector<ParameterSpec> specs{{"weight_ih", recurrent, 4 * hidden, {input.channels}},
                                     {"weight_hh", recurrent, 4 * hidden, {hidden}},
                                     {"bias", bias, 4 * hidden}};
    if (peepholes) specs.push_back({"peephole", bias, 3 * hidden});
    return specs;
  }

  static Lstm read(const auto& in) {
    in.allow({"width", "peepholes", "output", "padding"});
    const Shape& input = in.only_input();
    enum class Gives : std::uint8_t { all, last, cell };
    const Gives gives = in.choice("output", numbered<Gives>(std::array{"all", "last", "cell"}), Gives::all);
    const Lstm op{input,
                  in.number("width", kExtent),
                  in.flag("peepholes", false),
                  gives != Gives::all,
                  in.flag("padding", false, "compute", "skip"),
                  gives == Gives::cell};
    in.require(4.0 * op.hidden * input.pixels() <= limits::kSample, "",
               "this layer's gates have over 2^30 elements for one sample");
    return op;
  }

  template <class Case>
  static std::vector<Case> cases() {
    using namespace for_cases;
    return {
        {"peepholes", {Lstm{{3, 1, 4}, 9, true}}, 3, kQuick},
        {"last step only", {Lstm{{8, 1, 3}, 4, false, true}}, 2, kQuick, kFirstLayer},
        {"several panels of weights", {Lstm{{3, 1, 3}, 131}}, 2},
        {"different lengths", {Lstm{{3, 1, 5}, 9, true, false, true}}, 11, kQuick},
        {"the last step of each length", {Lstm{{5, 1, 7}, 4, false, true, true}}, 37},
        {"several rows", {Lstm{{3, 2, 4, 3}, 5, true}}, 3},
        {"the last cell of each row", {Lstm{{3, 2, 4}, 19, true, true, false, true}}, 3},
        {"one step", {Lstm{{5, 1, 1}, 17, true, true}}, 2},
        {"many samples", {Lstm{{2, 1, 6}, 3, true}}, 301},
    };
  }
};

namespace loops {

/// One step of an LSTM's cells, with H = `width`. Sequences lie longest first, so that those which still run
/// are the first few. The rows of one step lie together, behind those of the step before.
template <class T>
struct LstmStep {
  Index length, width;
  bool last_only, gives_cell;
  Index time = 0;
  Index samples = 0;               ///< That have this step,
  Index continuing = 0;            ///< and the next one too.
  Index row = 0, earlier_row = 0;  ///< The first of this step, and of the one before.
  const std::int32_t* order;       ///< [N]: each one's place in y and dy. Null if that is its own.
  const T* peepholes;              ///< Null if there are none.
  T* gates;                        ///< [rows][4H]: the input's product, then the gates, then their gradients.
  T* memories;                     ///< [rows][H]: the cells.
  T* before;                       ///< [rows][H]: the output of the step before.
  T* hidden;                       ///< [N][H]: the latest output, or its gradient from the step after.
  T* recurrent;                    ///< [N][4H]: its product, or this step's gradients.
  T* carry;                        ///< [N][H]: the cell's gradient from the step after.
  T* peephole_sums;                ///< [N][3H]
  T* y;
  const T* dy;
};

/// The row of y that holds step t of the n-th longest sequence.
constexpr Index output_row(const std::int32_t* order, Index n, Index length, Index t, bool last_only) {
  const Index sample = order ? order[n] : n;
  return last_only ? sample : sample * length + t;
}

template <class T>
void lstm_forward(int device, const LstmStep<T>& step) {
  const Index N = step.samples, L = step.length, H = step.width, t = step.time, row = step.row,
              earlier_row = step.earlier_row;
  const bool last_only = step.last_only, gives_cell = step.gives_cell;
  const std::int32_t* order = step.order;
  const T *peepholes = step.peepholes, *recurrent = step.recurrent;
  T *gates = step.gates, *memories = step.memories, *before = step.before, *hidden = step.hidden, *y = step.y;
#pragma omp target teams distribute parallel for collapse(2) device(device) \
    is_device_ptr(order, peepholes, recurrent, gates, memories, before, hidden, y)
  for (Index n = 0; n < N; ++n) {
    for (Index h = 0; h < H; ++h) {
      const Index at = (row + n) * H + h;
      T* gate = gates + (row + n) * 4 * H + h;
      const T* product = recurrent + n * 4 * H + h;
      const T old = t > 0 ? memories[(earlier_row + n) * H + h] : 0;
      const T i = sigmoid(gate[0] + (t > 0 ? product[0] : 0) + (peepholes ? peepholes[h] * old : 0));
      const T f = sigmoid(gate[H] + (t > 0 ? product[H] : 0) + (peepholes ? peepholes[H + h] * old : 0));
      const T g = std::tanh(gate[2 * H] + (t > 0 ? product[2 * H] : 0));
      const T cell = f * old + i * g;
      const T o =
          sigmoid(gate[3 * H] + (t > 0 ? product[3 * H] : 0) + (peepholes ? peepholes[2 * H + h] * cell : 0));
      gate[0] = i;
      gate[H] = f;
      gate[2 * H] = g;
      gate[3 * H] = o;
      memories[at] = cell;
      before[at] = t > 0 ? hidden[n * H + h] : 0;
      hidden[n * H + h] = o * std::tanh(cell);
      y[output_row(order, n, L, t, last_only) * H + h] = gives_cell ? cell : hidden[n * H + h];
    }
  }
}

template <class T>
void lstm_backward(int device, const LstmStep<T>& step) {
  const Index N = step.samples, L = step.length, H = step.width, t = step.time, row = step.row,
              earlier_row = step.earlier_row, continuing = step.continuing;
  const bool last_only = step.last_only, gives_cell = step.gives_cell;
  const std::int32_t* order = step.order;
  const T *peepholes = step.peepholes, *memories = step.memories, *hidden = step.hidden, *dy = step.dy;
  T *gates = step.gates, *recurrent = step.recurrent, *carry = step.carry,
    *peephole_sums = step.peephole_sums;
#pragma omp target teams distribute parallel for collapse(2) device(device) \
    is_device_ptr(order, peepholes, memories, hidden, dy, gates, recurrent, carry, peephole_sums)
  for (Index n = 0; n < N; ++n) {
    for (Index h = 0; h < H; ++h) {
      const Index own = n * H + h;
      const bool last = n >= continuing;
      T *gate = gates + (row + n) * 4 * H + h, *copy = recurrent + n * 4 * H + h,
        *sums = peephole_sums + n * 3 * H + h;
      const T i = gate[0], f = gate[H], g = gate[2 * H], o = gate[3 * H];
      const T cell = memories[row * H + own], old = t > 0 ? memories[earlier_row * H + own] : 0,
              squashed = std::tanh(cell);
      const T given = last || !last_only ? dy[output_row(order, n, L, t, last_only) * H + h] : 0;
      const T d_hidden = (last ? 0 : hidden[own]) + (gives_cell ? 0 : given);
      const T d_o = d_hidden * squashed * o * (1 - o);
      const T d_cell = (last ? 0 : carry[own]) + (gives_cell ? given : 0) +
                       d_hidden * o * (1 - squashed * squashed) +
                       (peepholes ? d_o * peepholes[2 * H + h] : 0);
      const T d_i = d_cell * g * i * (1 - i), d_f = d_cell * old * f * (1 - f);
      carry[own] = d_cell * f + (peepholes ? d_i * peepholes[h] + d_f * peepholes[H + h] : 0);
      gate[0] = copy[0] = d_i;
      gate[H] = copy[H] = d_f;
      gate[2 * H] = copy[2 * H] = d_cell * i * (1 - g * g);
      gate[3 * H] = copy[3 * H] = d_o;
      sums[0] = (last ? 0 : sums[0]) + d_i * old;
      sums[H] = (last ? 0 : sums[H]) + d_f * old;
      sums[2 * H] = (last ? 0 : sums[2 * H]) + d_o * cell;
    }
  }
}

/// Copies x [N][L][C] to the steps' rows or, with `back`, those to x. `rows` [N][L] has each one's row, or -1
/// for padding; it is null if there is none.
template <class T>
void lstm_pack(int device, Index N, Index L, Index C, const std::int32_t* rows, const T* from, T* to,
               bool back, bool add) {
  constexpr Index kRun = 32;  // Values that share the divisions below.
#pragma omp target teams distribute parallel for collapse(2) device(device) is_device_ptr(rows, from, to)
  for (Index i = 0; i < N * L; ++i) {
    for (Index first = 0; first < C; first += kRun) {
      const Index row = rows ? rows[i] : i % L * N + i / L, end = first + kRun < C ? first + kRun : C;
      for (Index c = first; c < end; ++c) {
        if (back) to[i * C + c] = (add ? to[i * C + c] : 0) + (row >= 0 ? from[row * C + c] : 0);
        if (!back && row >= 0) to[row * C + c] = from[i * C + c];
      }
    }
  }
}

SHARED_LOOPS(lstm_pack);
SHARED_LOOPS(lstm_forward);
SHARED_LOOPS(lstm_backward);

}  // namespace loops
}  // namespace pragmanet
