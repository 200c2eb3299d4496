// Single sweeps over memory: the loops of `loops`, with 32-bit indices and packs.
#include "backend/tuned/gpu/kernels/packs.hpp"
#include "backend/tuned/gpu/launches.hpp"

namespace pragmanet::gpu {
namespace {

template <int N>
void activate_packs(int device, Activation::Kind kind, float scale, int count, const Pack<float, N>* x,
                    Pack<float, N>* y) {
#pragma omp target teams distribute parallel for device(device) is_device_ptr(x, y)
  for (int i = 0; i < count; ++i) {
    Pack<float, N> value = x[i];
    UNROLL for (int e = 0; e < N; ++e) value[e] = activate<float>(kind, scale, value[e]);
    y[i] = value;
  }
}

template <int N>
void deactivate_packs(int device, Activation::Kind kind, float scale, int count, const Pack<float, N>* y,
                      const Pack<float, N>* dy, Pack<float, N>* dx, bool add) {
#pragma omp target teams distribute parallel for device(device) is_device_ptr(y, dy, dx)
  for (int i = 0; i < count; ++i) {
    const Pack<float, N> output = y[i], gradient = dy[i];
    Pack<float, N> sum = add ? dx[i] : Pack<float, N>{};
    UNROLL for (int e = 0; e < N; ++e) sum[e] +=
        activation_gradient<float>(kind, scale, output[e], gradient[e]);
    dx[i] = sum;
  }
}

template <int N>
void blend_packs(int device, int count, float a_weight, const Pack<float, N>* a, float b_weight,
                 const Pack<float, N>* b, bool relu, Pack<float, N>* y) {
#pragma omp target teams distribute parallel for device(device) is_device_ptr(a, b, y)
  for (int i = 0; i < count; ++i) {
    Pack<float, N> sum = {};
    if (a_weight != 0) sum += a_weight * a[i];
    if (b_weight != 0) sum += b_weight * b[i];
    UNROLL for (int e = 0; e < N; ++e) sum[e] = relu && sum[e] < 0 ? 0 : sum[e];
    y[i] = sum;
  }
}

template <int N>
void copy_packs(int device, unsigned count, unsigned columns, const Pack<float, N>* from, unsigned from_row,
                Pack<float, N>* to, unsigned to_row, bool add) {
#pragma omp target teams distribute parallel for device(device) is_device_ptr(from, to)
  for (unsigned i = 0; i < count; ++i) {
    const unsigned row = i / columns, c = i % columns, at = row * to_row + c;
    to[at] = (add ? to[at] : Pack<float, N>{}) + from[row * from_row + c];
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

}  // namespace

void activate_all(const Grid& grid, Activation activation, Index count, const float* x, float* y) {
  with_widest_packs(count, [&]<int N>() {
    activate_packs<N>(grid.device, activation.kind, activation.scale, count / N, packs<N>(x), packs<N>(y));
  });
}

void activation_gradients(const Grid& grid, Activation activation, Index count, const float* y,
                          const float* dy, float* dx, bool add) {
  with_widest_packs(count, [&]<int N>() {
    deactivate_packs<N>(grid.device, activation.kind, activation.scale, count / N, packs<N>(y), packs<N>(dy),
                        packs<N>(dx), add);
  });
}

void blend(const Grid& grid, Index count, float a_weight, const float* a, float b_weight, const float* b,
           bool relu, float* y) {
  with_widest_packs(count, [&]<int N>() {
    blend_packs<N>(grid.device, count / N, a_weight, packs<N>(a), b_weight, packs<N>(b), relu, packs<N>(y));
  });
}

void copy_columns(const Grid& grid, Index rows, Index columns, const float* from, Range from_place, float* to,
                  Range to_place, bool add) {
  with_widest_packs(
      columns | from_place.begin | from_place.end | to_place.begin | to_place.end, [&]<int N>() {
        copy_packs<N>(grid.device, rows * columns / N, columns / N, packs<N>(from + from_place.begin),
                      from_place.end / N, packs<N>(to + to_place.begin), to_place.end / N, add);
      });
}

void sgd_update(const Grid& grid, Index count, float rate, float momentum, float decay, const float* g,
                float* v, float* w) {
  with_widest_packs(count, [&]<int N>() {
    update_packs<N>(grid.device, count / N, rate, momentum, decay, packs<N>(g), packs<N>(v), packs<N>(w));
  });
}

}  // namespace pragmanet::gpu
