// Embedding, and an LSTM's cells.
#include "backend/loops/kernels.hpp"

namespace pragmanet::loops {

template <class T>
void embedding_forward(int device, const Embedding& op, Index samples, const T* x, const T* w, T* y) {
  const Index tokens = samples * op.input.size(), width = op.width;
#pragma omp target teams distribute parallel for collapse(2) device(device) is_device_ptr(x, w, y)
  for (Index i = 0; i < tokens; ++i) {
    for (Index c = 0; c < width; ++c) y[i * width + c] = w[static_cast<Index>(x[i]) * width + c];
  }
}

/// Tokens repeat, so each owner takes one column of every kOwners-th row, and looks through all the tokens.
template <class T>
void embedding_gradient(int device, const Embedding& op, Index samples, const T* x, const T* dy, T* dw,
                        bool add) {
  constexpr int kOwners = 128;
  const Index tokens = samples * op.input.size(), width = op.width, rows = op.vocabulary;
#pragma omp target teams distribute parallel for collapse(2) device(device) is_device_ptr(x, dy, dw)
  for (Index owner = 0; owner < kOwners; ++owner) {
    for (Index c = 0; c < width; ++c) {
      for (Index row = owner; row < rows && !add; row += kOwners) dw[row * width + c] = 0;
      for (Index i = 0; i < tokens; ++i) {
        const auto row = static_cast<std::uint32_t>(x[i]);
        if (row % kOwners == owner) dw[row * width + c] += dy[i * width + c];
      }
    }
  }
}

template <class T>
void lstm_forward(int device, const LstmStep<T>& step) {
  const Index N = step.samples, L = step.length, H = step.width, t = step.time;
  const bool last_only = step.last_only;
  const T *peepholes = step.peepholes, *recurrent = step.recurrent;
  T *gates = step.gates, *memories = step.memories, *before = step.before, *hidden = step.hidden, *y = step.y;
#pragma omp target teams distribute parallel for collapse(2) device(device) \
    is_device_ptr(peepholes, recurrent, gates, memories, before, hidden, y)
  for (Index n = 0; n < N; ++n) {
    for (Index h = 0; h < H; ++h) {
      const Index at = (n * L + t) * H + h;
      T* gate = gates + (n * L + t) * 4 * H + h;
      const T* product = recurrent + n * 4 * H + h;
      const T old = t > 0 ? memories[at - H] : 0;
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
      y[last_only ? n * H + h : at] = hidden[n * H + h] = o * std::tanh(cell);
    }
  }
}

template <class T>
void lstm_backward(int device, const LstmStep<T>& step) {
  const Index N = step.samples, L = step.length, H = step.width, t = step.time;
  const bool last_only = step.last_only, last = t == L - 1;
  const T *peepholes = step.peepholes, *memories = step.memories, *hidden = step.hidden, *dy = step.dy;
  T *gates = step.gates, *recurrent = step.recurrent, *carry = step.carry,
    *peephole_sums = step.peephole_sums;
#pragma omp target teams distribute parallel for collapse(2) device(device) \
    is_device_ptr(peepholes, memories, hidden, dy, gates, recurrent, carry, peephole_sums)
  for (Index n = 0; n < N; ++n) {
    for (Index h = 0; h < H; ++h) {
      const Index at = (n * L + t) * H + h, own = n * H + h;
      T *gate = gates + (n * L + t) * 4 * H + h, *copy = recurrent + n * 4 * H + h,
        *sums = peephole_sums + n * 3 * H + h;
      const T i = gate[0], f = gate[H], g = gate[2 * H], o = gate[3 * H];
      const T cell = memories[at], old = t > 0 ? memories[at - H] : 0, squashed = std::tanh(cell);
      const T d_hidden = (last ? 0 : hidden[own]) + (!last_only ? dy[at] : last ? dy[own] : 0);
      const T d_o = d_hidden * squashed * o * (1 - o);
      const T d_cell = (last ? 0 : carry[own]) + d_hidden * o * (1 - squashed * squashed) +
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

FOR_FLOAT_AND_DOUBLE(embedding_forward);
FOR_FLOAT_AND_DOUBLE(embedding_gradient);
FOR_FLOAT_AND_DOUBLE(lstm_forward);
FOR_FLOAT_AND_DOUBLE(lstm_backward);

}  // namespace pragmanet::loops
