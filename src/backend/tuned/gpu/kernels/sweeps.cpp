// Single sweeps over memory. They are the loops of `loops`, with 32-bit indices and, where the sizes allow,
// N = 4 neighbours to a thread.
#include "backend/tuned/gpu/kernels/lanes.hpp"
#include "backend/tuned/gpu/launches.hpp"

namespace pragmanet::gpu {
namespace {

template <int N, class T>
auto* packs(T* values) {
  using Plain = Pack<std::remove_const_t<T>, N>;
  return reinterpret_cast<std::conditional_t<std::is_const_v<T>, const Plain, Plain>*>(values);
}

template <int N>
void pool_packs(int device, const MaxPool& op, int samples, const Pack<float, N>* x, Pack<float, N>* y,
                Pack<Winner, N>* winners) {
  const unsigned C = op.input.channels / N, P = op.output().height, Q = op.output().width;
  const int H = op.input.height, W = op.input.width, K = op.window.size, S = op.window.stride,
            pad = op.window.padding;
  const unsigned count = samples * P * Q * C;
#pragma omp target teams distribute parallel for device(device) is_device_ptr(x, y, winners)
  for (unsigned at = 0; at < count; ++at) {
    const int c = at % C, q = at / C % Q, p = at / C / Q % P, n = at / C / Q / P;
    Pack<float, N> best = {};
    Pack<Winner, N> winner = {};
    bool first = true;
    for (int i = 0; i < K; ++i) {
      for (int j = 0; j < K; ++j) {
        const int row = p * S + i - pad, column = q * S + j - pad;
        if (row < 0 || row >= H || column < 0 || column >= W) continue;
        const Pack<float, N> value = x[((n * H + row) * W + column) * C + c];
        UNROLL for (int e = 0; e < N; ++e) {
          const bool wins = first || value[e] > best[e] || value[e] != value[e];
          best[e] = wins ? value[e] : best[e];
          winner[e] = wins ? i * K + j : winner[e];
        }
        first = false;
      }
    }
    y[at] = best;
    winners[at] = winner;
  }
}

template <int N>
void unpool_packs(int device, const MaxPool& op, int samples, const Pack<Winner, N>* winners,
                  const Pack<float, N>* dy, Pack<float, N>* dx, bool add) {
  const unsigned C = op.input.channels / N, H = op.input.height, W = op.input.width, S = op.window.stride;
  const int P = op.output().height, Q = op.output().width, K = op.window.size, pad = op.window.padding;
  const unsigned count = samples * H * W * C;
#pragma omp target teams distribute parallel for device(device) is_device_ptr(winners, dy, dx)
  for (unsigned at = 0; at < count; ++at) {
    const unsigned c = at % C, column = at / C % W + pad, row = at / C / W % H + pad, n = at / C / W / H;
    Pack<float, N> sum = add ? dx[at] : Pack<float, N>{};
    // Window (p, q) covers this pixel with its element (i, j).
    for (int p = row / S, i = row % S; p >= 0 && i < K; --p, i += S) {
      for (int q = column / S, j = column % S; q >= 0 && j < K; --q, j += S) {
        if (p >= P || q >= Q) continue;
        const unsigned window = ((n * P + p) * Q + q) * C + c;
        const Pack<Winner, N> winner = winners[window];
        const Pack<float, N> gradient = dy[window];
        UNROLL for (int e = 0; e < N; ++e) sum[e] += winner[e] == i * K + j ? gradient[e] : 0;
      }
    }
    dx[at] = sum;
  }
}

template <int N>
void undo_relu_packs(int device, int count, const Pack<float, N>* y, Pack<float, N>* dy) {
#pragma omp target teams distribute parallel for device(device) is_device_ptr(y, dy)
  for (int i = 0; i < count; ++i) {
    const Pack<float, N> output = y[i];
    Pack<float, N> gradient = dy[i];
    UNROLL for (int e = 0; e < N; ++e) gradient[e] = output[e] <= 0 ? 0 : gradient[e];
    dy[i] = gradient;
  }
}

template <int N>
void update_packs(int device, Index count, float rate, float momentum, float decay, const Pack<float, N>* g,
                  Pack<float, N>* v, Pack<float, N>* w) {
#pragma omp target teams distribute parallel for device(device) is_device_ptr(g, v, w)
  for (Index i = 0; i < count; ++i) {
    const Pack<float, N> gradient = g[i];
    Pack<float, N> velocity = v[i], weight = w[i];
    UNROLL for (int e = 0; e < N; ++e) {
      velocity[e] = momentum * velocity[e] + gradient[e] + decay * weight[e];
      weight[e] -= rate * velocity[e];
    }
    v[i] = velocity;
    w[i] = weight;
  }
}

/// launch<N>() with the widest N that divides `count`.
template <class Launch>
void with_widest_packs(Index count, const Launch& launch) {
  count % 4 == 0 ? launch.template operator()<4>() : launch.template operator()<1>();
}

}  // namespace

void pool_forward(const Grid& grid, const MaxPool& op, Index samples, const float* x, float* y,
                  Winner* winners) {
  with_widest_packs(op.input.channels, [&]<int N>() {
    pool_packs<N>(grid.device, op, samples, packs<N>(x), packs<N>(y), packs<N>(winners));
  });
}

void pool_backward(const Grid& grid, const MaxPool& op, Index samples, const Winner* winners, const float* dy,
                   float* dx, bool add) {
  with_widest_packs(op.input.channels, [&]<int N>() {
    unpool_packs<N>(grid.device, op, samples, packs<N>(winners), packs<N>(dy), packs<N>(dx), add);
  });
}

void undo_relu(const Grid& grid, Index count, const float* y, float* dy) {
  with_widest_packs(count,
                    [&]<int N>() { undo_relu_packs<N>(grid.device, count / N, packs<N>(y), packs<N>(dy)); });
}

void sgd_update(const Grid& grid, Index count, float rate, float momentum, float decay, const float* g,
                float* v, float* w) {
  with_widest_packs(count, [&]<int N>() {
    update_packs<N>(grid.device, count / N, rate, momentum, decay, packs<N>(g), packs<N>(v), packs<N>(w));
  });
}

}  // namespace pragmanet::gpu
