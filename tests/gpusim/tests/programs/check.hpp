// What the test programs share: device arrays and comparison with the host.
#pragma once

#include <omp.h>

#include <cmath>
#include <cstdio>
#include <random>
#include <vector>

inline int failures = 0;

inline void expect(const char* what, bool ok) {
  std::printf("%s: %s\n", what, ok ? "ok" : "WRONG");
  failures += !ok;
}

template <class T>
void expect_close(const char* what, const std::vector<T>& got, const std::vector<T>& wanted,
                  double tolerance) {
  bool ok = got.size() == wanted.size() && !got.empty();
  for (size_t i = 0; ok && i < got.size(); ++i) {
    ok = got[i] == wanted[i] ||
         std::abs(double(got[i]) - wanted[i]) < tolerance * (1 + std::abs(double(wanted[i])));
    if (!ok) std::printf("element %zu is %.17g, not %.17g\n", i, double(got[i]), double(wanted[i]));
  }
  expect(what, ok);
}

template <class T>
std::vector<T> random_values(size_t count, double low = -1, double high = 1) {
  static std::mt19937 random;
  std::vector<T> values(count);
  for (T& value : values) value = static_cast<T>(std::uniform_real_distribution(low, high)(random));
  return values;
}

// An array on a device; omp_get_initial_device() puts it on the host.
template <class T>
struct Array {
  Array(size_t count, int device)
      : data(static_cast<T*>(omp_target_alloc(count * sizeof(T), device))), count(count), device(device) {}
  Array(const std::vector<T>& values, int device) : Array(values.size(), device) {
    omp_target_memcpy(data, values.data(), count * sizeof(T), 0, 0, device, omp_get_initial_device());
  }
  Array(const Array&) = delete;
  ~Array() { omp_target_free(data, device); }

  std::vector<T> download() const {
    std::vector<T> values(count);
    omp_target_memcpy(values.data(), data, count * sizeof(T), 0, 0, omp_get_initial_device(), device);
    return values;
  }

  T* data;
  size_t count;
  int device;
};

// Runs `compute(device)` on device 0 and on the host, and compares the vectors it returns.
void against_host(const char* what, double tolerance, auto compute) {
  expect_close(what, compute(0), compute(omp_get_initial_device()), tolerance);
}
