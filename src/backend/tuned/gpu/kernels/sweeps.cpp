// Single sweeps over memory: the loops of `loops`, with 32-bit indices and packs.
#include "backend/tuned/gpu/kernels/packs.hpp"
#include "backend/tuned/gpu/launches.hpp"

namespace pragmanet::gpu {
namespace {

template <int N>
void activate_packs(const Grid& grid, Activation::Kind kind, float scale, int count, const void* x, void* y) {
  const bool narrow = grid.narrow;
#pragma omp target teams distribute parallel for device(grid.device) is_device_ptr(x, y)
  for (int i = 0; i < count; ++i) {
    Pack<float, N> value = load<N>(x, narrow, i);
    UNROLL for (int e = 0; e < N; ++e) value[e] = activate<float>(kind, scale, value[e]);
    store<N>(y, narrow, i, value);
  }
}

template <int N>
void gradient_packs(const Grid& grid, Activation::Kind kind, float scale, int count, const void* y,
                    const void* dy, void* dx, bool add) {
  const bool narrow = grid.narrow;
#pragma omp target teams distribute parallel for device(grid.device) is_device_ptr(y, dy, dx)
  for (int i = 0; i < count; ++i) {
    const Pack<float, N> output = load<N>(y, narrow, i), gradient = load<N>(dy, narrow, i);
    Pack<float, N> sum = add ? load<N>(dx, narrow, i) : Pack<float, N>{};
    UNROLL for (int e = 0; e < N; ++e) sum[e] +=
        activation_gradient<float>(kind, scale, output[e], gradient[e]);
    store<N>(dx, narrow, i, sum);
  }
}

/// Its value, and its derivative.
LANE_INLINE std::array<float, 2> curve_at(Curve curve, float x) {
  if (curve == Curve::mish) return loops::function_at(Function::Kind::mish, x);
  const auto [gate, slope] = curve == Curve::silu || curve == Curve::hard_swish
                                 ? loops::swish_gate(curve == Curve::hard_swish, x)
                                 : loops::normal_distribution(curve == Curve::gelu_by_tanh, x);
  return {x * gate, gate + x * slope};
}

template <int N>
void curve_packs(const Grid& grid, Curve curve, int count, const void* x, const void* dy, void* out,
                 bool add) {
  const bool narrow = grid.narrow;
#pragma omp target teams distribute parallel for device(grid.device) is_device_ptr(x, dy, out)
  for (int i = 0; i < count; ++i) {
    const Pack<float, N> input = load<N>(x, narrow, i),
                         gradient = dy ? load<N>(dy, narrow, i) : Pack<float, N>{};
    Pack<float, N> sum = add ? load<N>(out, narrow, i) : Pack<float, N>{};
    UNROLL for (int e = 0; e < N; ++e) {
      const auto [value, slope] = curve_at(curve, input[e]);
      sum[e] += dy ? gradient[e] * slope : value;
    }
    store<N>(out, narrow, i, sum);
  }
}

template <int N>
void blend_packs(const Grid& grid, int count, float a_weight, const void* a, float b_weight, const void* b,
                 bool relu, void* y) {
  const bool narrow = grid.narrow;
#pragma omp target teams distribute parallel for device(grid.device) is_device_ptr(a, b, y)
  for (int i = 0; i < count; ++i) {
    Pack<float, N> sum = {};
    if (a_weight != 0) sum += a_weight * load<N>(a, narrow, i);
    if (b_weight != 0) sum += b_weight * load<N>(b, narrow, i);
    UNROLL for (int e = 0; e < N; ++e) sum[e] = relu && sum[e] < 0 ? 0 : sum[e];
    store<N>(y, narrow, i, sum);
  }
}

template <int N>
void copy_packs(const Grid& grid, unsigned count, unsigned columns, const void* from, unsigned from_row,
                void* to, unsigned to_row, bool add) {
  const bool narrow = grid.narrow;
#pragma omp target teams distribute parallel for device(grid.device) is_device_ptr(from, to)
  for (unsigned i = 0; i < count; ++i) {
    const unsigned row = i / columns, c = i % columns, at = row * to_row + c;
    store<N>(to, narrow, at,
             (add ? load<N>(to, narrow, at) : Pack<float, N>{}) + load<N>(from, narrow, row * from_row + c));
  }
}

template <int N>
void blend_run_packs(const Grid& grid, const ResidentBlend& blend, Index samples, const void* x, void* y,
                     bool add) {
  const unsigned C = blend.run / N, R = blend.runs, S = blend.source_runs, count = samples * R * C;
  const std::int32_t *starts = blend.starts.data<std::int32_t>(), *places = blend.places.data<std::int32_t>();
  const float* weights = blend.weights.data<float>();
  const bool narrow = grid.narrow;
#pragma omp target teams distribute parallel for device(grid.device) \
    is_device_ptr(starts, places, weights, x, y)
  for (unsigned i = 0; i < count; ++i) {
    const unsigned c = i % C, r = i / C % R, first = i / C / R * S;
    Pack<float, N> sum = add ? load<N>(y, narrow, i) : Pack<float, N>{};
    for (int t = starts[r], end = starts[r + 1]; t < end; ++t)
      sum += weights[t] * load<N>(x, narrow, (first + places[t]) * C + c);
    store<N>(y, narrow, i, sum);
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

void activate_all(const Grid& grid, Activation activation, Index count, const void* x, void* y) {
  with_widest_packs(
      count, [&]<int N>() { activate_packs<N>(grid, activation.kind, activation.scale, count / N, x, y); });
}

void activation_gradients(const Grid& grid, Activation activation, Index count, const void* y, const void* dy,
                          void* dx, bool add) {
  with_widest_packs(count, [&]<int N>() {
    gradient_packs<N>(grid, activation.kind, activation.scale, count / N, y, dy, dx, add);
  });
}

void apply_curve(const Grid& grid, Curve curve, Index count, const void* x, const void* dy, void* out,
                 bool add) {
  with_widest_packs(count, [&]<int N>() { curve_packs<N>(grid, curve, count / N, x, dy, out, add); });
}

void blend(const Grid& grid, Index count, float a_weight, const void* a, float b_weight, const void* b,
           bool relu, void* y) {
  with_widest_packs(count,
                    [&]<int N>() { blend_packs<N>(grid, count / N, a_weight, a, b_weight, b, relu, y); });
}

void copy_columns(const Grid& grid, Index rows, Index columns, const void* from, Range from_place, void* to,
                  Range to_place, bool add) {
  with_widest_packs(
      columns | from_place.begin | from_place.end | to_place.begin | to_place.end, [&]<int N>() {
        copy_packs<N>(grid, rows * columns / N, columns / N, grid.advanced(from, from_place.begin),
                      from_place.end / N, grid.advanced(to, to_place.begin), to_place.end / N, add);
      });
}

void blend_runs(const Grid& grid, const ResidentBlend& blend, Index samples, const void* x, void* y,
                bool add) {
  with_widest_packs(blend.run, [&]<int N>() { blend_run_packs<N>(grid, blend, samples, x, y, add); });
}

void sgd_update(const Grid& grid, Index count, float rate, float momentum, float decay, const float* g,
                float* v, float* w) {
  with_widest_packs(count, [&]<int N>() {
    update_packs<N>(grid.device, count / N, rate, momentum, decay, packs<N>(g), packs<N>(v), packs<N>(w));
  });
}

}  // namespace pragmanet::gpu
