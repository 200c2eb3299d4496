// OpenMP's device runtime: reductions, atomics, generic mode, calls, variables, tasks and several devices.
#include <algorithm>
#include <bit>
#include <cstdint>
#include <cstdlib>
#include <numeric>
#include <thread>

#include "check.hpp"

void scale_in_library(int device, float* values, int count, float factor);

#pragma omp begin declare target
int table[4] = {3, 1, 4, 1};
struct Triple {
  double a;
  int b;
  char c;
};
[[gnu::noinline]] Triple rotate(Triple t, short by) { return {t.a + t.b, t.b + t.c * by, char(t.c - 1)}; }
[[gnu::noinline]] int fibonacci(int n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }
[[gnu::noinline]] int twice(int x) { return 2 * x; }
[[gnu::noinline]] int square(int x) { return x * x; }
[[gnu::noinline]] void fill(int* to, int count, int first) { std::iota(to, to + count, first); }
#pragma omp end declare target

void reductions() {
  const auto values = random_values<double>(50'001);
  against_host("teams reduction", 1e-10, [&](int device) {
    const double* x = values.data();
    const int count = values.size();
    double sum = 0;
    float top = -1;
    long positive = 0;
#pragma omp target teams distribute parallel for device(device) map(to : x[ : count]) \
    reduction(+ : sum, positive) reduction(max : top)
    for (int i = 0; i < count; ++i) {
      sum += x[i];
      positive += x[i] > 0;
      top = std::max(top, float(x[i]));
    }
    return std::vector<double>{sum, top, double(positive)};
  });
  against_host("reduction over more teams than the runtime has slots", 0, [](int device) {
    long sum = 0;
#pragma omp target teams distribute parallel for device(device) num_teams(2500) thread_limit(32) \
    reduction(+ : sum)
    for (int i = 0; i < 80'000; ++i) sum += i;
    return std::vector{sum};
  });
  against_host("parallel reduction", 1e-10, [&](int device) {
    Array<double> in(values, device), out(9, device);
    double *x = in.data, *y = out.data;
#pragma omp target teams distribute device(device) is_device_ptr(x, y) thread_limit(100)
    for (int row = 0; row < 9; ++row) {
      double sum = 0;
#pragma omp parallel for reduction(+ : sum)
      for (int i = 0; i < 777; ++i) sum += x[row * 777 + i];
      y[row] = sum;
    }
    return out.download();
  });
}

void atomics() {
  against_host("atomics", 0, [](int device) {
    int counts[7] = {}, top = 0, lock = 0, locked = 0;
    float total = 0;
    double product = 1;
#pragma omp target teams distribute parallel for device(device) map(counts, top, total, product)
    for (int i = 0; i < 5000; ++i) {
#pragma omp atomic
      ++counts[i % 7];
#pragma omp atomic
      total += i % 3;
#pragma omp atomic compare
      if (top < i * 37 % 1001) {
        top = i * 37 % 1001;
      }
      if (i % 100 < 2) {
#pragma omp atomic
        product *= 2;
      }
    }
    // Threads of one warp compete for this lock, so the holder must run while the others spin.
#pragma omp target teams distribute parallel for device(device) map(lock, locked) num_teams(3) \
    thread_limit(64)
    for (int i = 0; i < 200; ++i) {
      while (__atomic_exchange_n(&lock, 1, __ATOMIC_RELAXED)) {
      }
#pragma omp flush
      *static_cast<volatile int*>(&locked) += i;
#pragma omp flush
      __atomic_store_n(&lock, 0, __ATOMIC_RELAXED);
    }
    return std::vector<double>{double(counts[0]), double(counts[6]), double(top), total,
                               product,           double(locked)};
  });
}

// The calls between `teams` and `parallel` have side effects, which keeps this kernel in generic mode.
void generic_mode() {
  against_host("generic mode", 0, [](int device) {
    Array<int> out(3 * 200, device);
    int* y = out.data;
#pragma omp target teams distribute device(device) is_device_ptr(y)
    for (int row = 0; row < 3; ++row) {
      int seeds[200], sum = 0;
      fill(seeds, 200, row);
#pragma omp parallel for reduction(+ : sum)
      for (int i = 0; i < 200; ++i) sum += seeds[i];
      fill(seeds, 100, sum);
#pragma omp parallel for
      for (int i = 0; i < 200; ++i) y[row * 200 + i] = seeds[199 - i];
    }
    return out.download();
  });
}

void calls_and_variables() {
  table[2] = 59;
#pragma omp target update to(table[2 : 1])
  against_host("calls, stack and variables", 0, [](int device) {
    Array<long> out(100, device);
    long* y = out.data;
#pragma omp target teams distribute parallel for device(device) is_device_ptr(y)
    for (int i = 0; i < 100; ++i) {
      int (*volatile function)(int) = i % 3 ? twice : square;
      int scratch[8];
      fill(scratch, 8, i);
      int* heap = static_cast<int*>(std::malloc(12));
      fill(heap, 3, -i);
      const Triple t = rotate({0.5, i, char(-i)}, -3);
      y[i] = function(i) + fibonacci(i % 9) + scratch[i * 5 % 8] + heap[2] + table[i % 4] + long(2 * t.a) +
             t.b + t.c;
      std::free(heap);
    }
    return out.download();
  });
#pragma omp target
  std::printf("printf: %d %s %.2f %ld|%5c|\n", table[2], "text", 2.5, 1L << 40, 'x');
}

void integers() {
  const auto values = random_values<int64_t>(300, -9e18, 9e18);
  against_host("integers", 0, [&](int device) {
    Array<int64_t> in(values, device), out(299 * 12, device);
    int64_t *x = in.data, *y = out.data;
#pragma omp target teams distribute parallel for device(device) is_device_ptr(x, y)
    for (int i = 0; i < 299; ++i) {
      const int64_t a = x[i] ^ i * 77, b = (x[i + 1] >> i % 60) | 1;
      const uint32_t u = a >> 9, v = b;
      int64_t* to = y + 12 * i;
      to[0] = a / b ^ a % b;
      to[1] = int(u) / 7 + int64_t(u % v) + a / 1000;
      to[2] = (static_cast<unsigned __int128>(a) * uint64_t(b) + uint64_t(a)) >> 64;
      to[3] = std::popcount(u) + 64 * std::countl_zero(uint64_t(b)) + 4096 * std::countr_zero(u);
      to[4] = std::rotl(u, i) ^ std::rotr(uint64_t(a), i);
      to[5] = __builtin_bswap32(u) ^ __builtin_bitreverse64(a);
      to[6] = int8_t(u) * int16_t(v) + (int16_t(u) >> 3) + uint8_t(v) / 3;
      to[7] = std::min<int>(u, v) + int64_t(std::max(u, v)) + std::abs(b);
      to[8] = int64_t(float(b)) ^ int64_t(double(u) / 3);
      to[9] = (int(u << 7) >> 20) + (a >> 13 & 0x3ff);
      to[10] = std::bit_cast<uint16_t>(_Float16(float(int(u)) / 65536));
      to[11] = reinterpret_cast<int8_t*>(x)[i] + reinterpret_cast<uint16_t*>(x)[i];
    }
    return out.download();
  });
}

void vectors() {
  using Floats = float __attribute__((ext_vector_type(4)));
  using Halves = _Float16 __attribute__((ext_vector_type(2)));
  using Shorts = short __attribute__((ext_vector_type(2)));
  const auto values = random_values<float>(4 * 100);
  against_host("vectors", 2e-3, [&](int device) {
    Array<float> array(values, device);
    Floats* x = reinterpret_cast<Floats*>(array.data);
#pragma omp target teams distribute parallel for device(device) is_device_ptr(x)
    for (int i = 0; i < 100; ++i) {
      Halves h = __builtin_convertvector(x[i].xy, Halves);
      Shorts s = __builtin_convertvector(x[i].zw * 1000, Shorts);
      h = h * h + h;
      s = __builtin_elementwise_max(s + s.yx, Shorts{-300, 4});
      x[i] = Floats{float(h.x), float(h.y), float(s.x), float(s.y)};
    }
    return array.download();
  });
}

void tasks() {
  int value = 1;
#pragma omp target data map(value)
  {
    for (int digit = 2; digit < 6; ++digit) {
#pragma omp target nowait depend(inout : value) map(alloc : value)
      value = 10 * value + digit;
    }
#pragma omp taskwait
  }
  expect("nowait", value == 12345);
}

// Each device scales its own array in its own thread, and then passes it to the next device.
void several_devices() {
  const int devices = omp_get_num_devices(), count = 1000;
  std::vector<std::vector<float>> results(devices);
  std::vector<std::thread> threads;
  for (int device = 0; device < devices; ++device)
    threads.emplace_back([&, device] {
      const int next = (device + 1) % devices;
      Array<float> mine(std::vector<float>(count, 1), device), theirs(count, next);
      scale_in_library(device, mine.data, count, device + 2);
      omp_target_memcpy(theirs.data, mine.data, count * sizeof(float), 0, 0, next, device);
      scale_in_library(next, theirs.data, count, 10);
      results[device] = theirs.download();
    });
  for (std::thread& thread : threads) thread.join();
  expect("four devices", devices == 4);
  for (int device = 0; device < devices; ++device)
    expect_close("library kernel and peer copy", results[device],
                 std::vector<float>(count, 10 * (device + 2)), 0);
}

int main() {
  reductions();
  atomics();
  generic_mode();
  calls_and_variables();
  integers();
  vectors();
  tasks();
  several_devices();
  return failures != 0;
}
