// Pooling: the loops of `loops`, with 32-bit indices and packs of channels.
#include "backend/tuned/gpu/kernels/packs.hpp"
#include "backend/tuned/gpu/launches.hpp"

namespace pragmanet::gpu {
namespace {

// Max pooling has `argmaxes`, one for each output. Averaging has `shares`, one for each pixel of an output.

template <int N, class Pool>
void pool_packs(const Grid& grid, const Pool& op, int samples, const void* x, void* y,
                Pack<Argmax, N>* argmaxes, const float* shares) {
  const auto& [deep, down, across] = op.window;
  const int KD = deep.size, KH = down.size, KW = across.size, front = deep.before, top = down.before,
            left = across.before;
  const unsigned C = op.input.channels / N, O = op.output().depth, P = op.output().height,
                 Q = op.output().width;
  const int D = op.input.depth, H = op.input.height, W = op.input.width, SD = deep.stride, SH = down.stride,
            SW = across.stride;
  const unsigned count = samples * O * P * Q * C;
  const bool narrow = grid.narrow;
#pragma omp target teams distribute parallel for device(grid.device) is_device_ptr(x, y, argmaxes, shares)
  for (unsigned at = 0; at < count; ++at) {
    const int c = at % C, q = at / C % Q, p = at / C / Q % P, o = at / C / Q / P % O, n = at / C / Q / P / O;
    Pack<float, N> result = {};
    Pack<Argmax, N> argmax = {};
    bool first = true;
    for (int k = 0; k < KD; ++k) {
      for (int i = 0; i < KH; ++i) {
        for (int j = 0; j < KW; ++j) {
          const int plane = o * SD + k - front, row = p * SH + i - top, column = q * SW + j - left;
          if (plane < 0 || plane >= D || row < 0 || row >= H || column < 0 || column >= W) continue;
          const Pack<float, N> value = load<N>(x, narrow, (((n * D + plane) * H + row) * W + column) * C + c);
          if constexpr (std::is_same_v<Pool, AveragePool>) {
            result += value;
          } else {
            UNROLL for (int e = 0; e < N; ++e) {
              const bool wins = first || value[e] > result[e] || value[e] != value[e];
              result[e] = wins ? value[e] : result[e];
              argmax[e] = wins ? (k * KH + i) * KW + j : argmax[e];
            }
            first = false;
          }
        }
      }
    }
    if constexpr (std::is_same_v<Pool, MaxPool>) argmaxes[at] = argmax;
    store<N>(y, narrow, at, std::is_same_v<Pool, MaxPool> ? result : result * shares[(o * P + p) * Q + q]);
  }
}

template <int N, class Pool>
void unpool_packs(const Grid& grid, const Pool& op, int samples, const Pack<Argmax, N>* argmaxes,
                  const float* shares, const void* dy, void* dx, bool add) {
  const auto& [deep, down, across] = op.window;
  const int KD = deep.size, KH = down.size, KW = across.size, front = deep.before, top = down.before,
            left = across.before;
  const unsigned C = op.input.channels / N, D = op.input.depth, H = op.input.height, W = op.input.width;
  const unsigned SD = deep.stride, SH = down.stride, SW = across.stride;
  const int O = op.output().depth, P = op.output().height, Q = op.output().width;
  const unsigned count = samples * D * H * W * C;
  const bool narrow = grid.narrow;
#pragma omp target teams distribute parallel for device(grid.device) is_device_ptr(argmaxes, shares, dy, dx)
  for (unsigned at = 0; at < count; ++at) {
    const unsigned c = at % C, column = at / C % W + left, row = at / C / W % H + top,
                   plane = at / C / W / H % D + front, n = at / C / W / H / D;
    Pack<float, N> sum = add ? load<N>(dx, narrow, at) : Pack<float, N>{};
    // Window (o, p, q) covers this pixel with its element (k, i, j).
    for (int o = plane / SD, k = plane % SD; o >= 0 && k < KD; --o, k += SD) {
      for (int p = row / SH, i = row % SH; p >= 0 && i < KH; --p, i += SH) {
        for (int q = column / SW, j = column % SW; q >= 0 && j < KW; --q, j += SW) {
          if (o >= O || p >= P || q >= Q) continue;
          const unsigned window = (((n * O + o) * P + p) * Q + q) * C + c;
          const Pack<float, N> gradient = load<N>(dy, narrow, window);
          if constexpr (std::is_same_v<Pool, AveragePool>) {
            sum += gradient * shares[(o * P + p) * Q + q];
          } else {
            const Pack<Argmax, N> argmax = argmaxes[window];
            UNROLL for (int e = 0; e < N; ++e) sum[e] += argmax[e] == (k * KH + i) * KW + j ? gradient[e] : 0;
          }
        }
      }
    }
    store<N>(dx, narrow, at, sum);
  }
}

}  // namespace

void pool_forward(const Grid& grid, const MaxPool& op, Index samples, const void* x, void* y,
                  Argmax* argmaxes) {
  with_widest_packs(op.input.channels,
                    [&]<int N>() { pool_packs<N>(grid, op, samples, x, y, packs<N>(argmaxes), nullptr); });
}

void pool_backward(const Grid& grid, const MaxPool& op, Index samples, const Argmax* argmaxes, const void* dy,
                   void* dx, bool add) {
  with_widest_packs(op.input.channels, [&]<int N>() {
    unpool_packs<N>(grid, op, samples, packs<N>(argmaxes), nullptr, dy, dx, add);
  });
}

void average_forward(const Grid& grid, const AveragePool& op, Index samples, const float* shares,
                     const void* x, void* y) {
  with_widest_packs(op.input.channels,
                    [&]<int N>() { pool_packs<N>(grid, op, samples, x, y, nullptr, shares); });
}

void average_backward(const Grid& grid, const AveragePool& op, Index samples, const float* shares,
                      const void* dy, void* dx, bool add) {
  with_widest_packs(op.input.channels,
                    [&]<int N>() { unpool_packs<N>(grid, op, samples, nullptr, shares, dy, dx, add); });
}

}  // namespace pragmanet::gpu
