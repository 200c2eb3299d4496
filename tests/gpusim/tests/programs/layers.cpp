// Network layers as plain loop nests, in float and double. The argument `large` runs a timing case instead.
#include <algorithm>
#include <limits>

#include "check.hpp"

struct Shape {
  int batch, side, in, out, window;
  int out_side() const { return side - window + 1; }
  int inputs() const { return batch * side * side * in; }
  int weights() const { return out * window * window * in; }
  int outputs() const { return batch * out_side() * out_side() * out; }
};

template <class T>
void conv_forward(int device, Shape s, const T* x, const T* w, T* y) {
  const int side = s.out_side();
#pragma omp target teams distribute parallel for collapse(4) device(device) is_device_ptr(x, w, y) \
    firstprivate(s)
  for (int n = 0; n < s.batch; ++n)
    for (int i = 0; i < side; ++i)
      for (int j = 0; j < side; ++j)
        for (int k = 0; k < s.out; ++k) {
          T sum = 0;
          for (int p = 0; p < s.window; ++p)
            for (int q = 0; q < s.window; ++q)
              for (int c = 0; c < s.in; ++c)
                sum += x[((n * s.side + i + p) * s.side + j + q) * s.in + c] *
                       w[((k * s.window + p) * s.window + q) * s.in + c];
          y[((n * side + i) * side + j) * s.out + k] = std::max(sum, T{0});
        }
}

template <class T>
void conv_weight_gradient(int device, Shape s, const T* x, const T* dy, T* dw) {
  const int side = s.out_side();
#pragma omp target teams distribute parallel for collapse(4) device(device) is_device_ptr(x, dy, dw) \
    firstprivate(s)
  for (int k = 0; k < s.out; ++k)
    for (int p = 0; p < s.window; ++p)
      for (int q = 0; q < s.window; ++q)
        for (int c = 0; c < s.in; ++c) {
          T sum = 0;
          for (int n = 0; n < s.batch; ++n)
            for (int i = 0; i < side; ++i)
              for (int j = 0; j < side; ++j)
                sum += x[((n * s.side + i + p) * s.side + j + q) * s.in + c] *
                       dy[((n * side + i) * side + j) * s.out + k];
          dw[((k * s.window + p) * s.window + q) * s.in + c] = sum;
        }
}

template <class T>
void conv_input_gradient(int device, Shape s, const T* w, const T* dy, T* dx) {
  const int side = s.out_side();
#pragma omp target teams distribute parallel for collapse(4) device(device) is_device_ptr(w, dy, dx) \
    firstprivate(s)
  for (int n = 0; n < s.batch; ++n)
    for (int i = 0; i < s.side; ++i)
      for (int j = 0; j < s.side; ++j)
        for (int c = 0; c < s.in; ++c) {
          T sum = 0;
          for (int p = 0; p < s.window; ++p)
            for (int q = 0; q < s.window; ++q) {
              if (i < p || j < q || i - p >= side || j - q >= side) continue;
              for (int k = 0; k < s.out; ++k)
                sum += w[((k * s.window + p) * s.window + q) * s.in + c] *
                       dy[((n * side + i - p) * side + j - q) * s.out + k];
            }
          dx[((n * s.side + i) * s.side + j) * s.in + c] = sum;
        }
}

template <class T>
void max_pool(int device, int rows, int columns, const T* x, T* y) {
#pragma omp target teams distribute parallel for collapse(2) device(device) is_device_ptr(x, y)
  for (int i = 0; i < rows / 2; ++i)
    for (int j = 0; j < columns / 2; ++j) {
      T best = -std::numeric_limits<T>::infinity();
      for (int at = 0; at < 4; ++at) best = std::max(best, x[(2 * i + at / 2) * columns + 2 * j + at % 2]);
      y[i * (columns / 2) + j] = best;
    }
}

template <class T>
void log_softmax(int device, int rows, int columns, const T* x, T* y) {
#pragma omp target teams distribute parallel for device(device) is_device_ptr(x, y)
  for (int i = 0; i < rows; ++i) {
    const T* row = x + i * columns;
    const T top = *std::max_element(row, row + columns);
    T sum = 0;
    for (int j = 0; j < columns; ++j) sum += std::exp(row[j] - top);
    for (int j = 0; j < columns; ++j) y[i * columns + j] = row[j] - top - std::log(sum);
  }
}

constexpr int kFunctions = 12;

template <class T>
void math_functions(int device, int count, const T* x, T* y) {
#pragma omp target teams distribute parallel for device(device) is_device_ptr(x, y)
  for (int i = 0; i < count; ++i) {
    const T v = x[i], size = std::abs(v);
    const T results[kFunctions] = {
        std::tanh(v),     std::sqrt(size), std::pow(size, v),     std::erf(v),
        std::log1p(size), std::sin(v),     std::cos(v * 0x1p40f), std::floor(v),
        std::round(v),    1 / v,           std::fmod(v, T{0.75}), std::atan2(v, T{2})};
    for (int f = 0; f < kFunctions; ++f) y[f * count + i] = results[f];
  }
}

template <class T>
void check_convolution(Shape s, double tolerance) {
  const auto x = random_values<T>(s.inputs()), w = random_values<T>(s.weights()),
             dy = random_values<T>(s.outputs());
  const auto check = [&](const char* what, auto pass, const auto& first, const auto& second, int count) {
    against_host(what, tolerance, [&](int device) {
      Array<T> a(first, device), b(second, device), result(count, device);
      pass(device, s, a.data, b.data, result.data);
      return result.download();
    });
  };
  check("convolution", conv_forward<T>, x, w, s.outputs());
  check("weight gradient", conv_weight_gradient<T>, x, dy, s.weights());
  check("input gradient", conv_input_gradient<T>, w, dy, s.inputs());
}

template <class T>
void check_layers(double tolerance) {
  check_convolution<T>({.batch = 2, .side = 11, .in = 3, .out = 7, .window = 3}, tolerance);
  constexpr int rows = 70, columns = 10;
  const auto values = random_values<T>(rows * columns, -8, 8);
  const auto check = [&](const char* what, int count, auto layer) {
    against_host(what, tolerance, [&](int device) {
      Array<T> x(values, device), y(count, device);
      layer(device, x.data, y.data);
      return y.download();
    });
  };
  check("max pool", rows * columns / 4, [](int d, T* x, T* y) { max_pool(d, rows, columns, x, y); });
  check("softmax", rows * columns, [](int d, T* x, T* y) { log_softmax(d, rows, columns, x, y); });
  check("math", rows * columns * kFunctions,
        [](int d, T* x, T* y) { math_functions(d, rows * columns, x, y); });
}

int main(int argc, char**) {
  if (argc > 1) {
    check_convolution<float>({.batch = 16, .side = 14, .in = 32, .out = 64, .window = 5}, 1e-3);
  } else {
    check_layers<float>(1e-5);
    check_layers<double>(1e-13);
  }
  return failures != 0;
}
