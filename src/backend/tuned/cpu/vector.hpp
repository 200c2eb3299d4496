// Vectors of N lanes in GCC's notation, which Clang shares. Arithmetic, comparison and ?: work lane by lane.
#pragma once

#include "core/index.hpp"

// For helpers that files of several instruction sets include. Were one left as a function, the linker could
// hand its AVX-512 copy to everybody.
#define PRAGMANET_INLINE [[gnu::always_inline]] inline

namespace pragmanet::cpu {

template <class T, int N>
struct VectorOf {
  using Type [[gnu::vector_size(N * sizeof(T))]] = T;
};

template <class T, int N>
using Vector = typename VectorOf<T, N>::Type;

template <int N, class T>
PRAGMANET_INLINE Vector<T, N> load(const T* from) {
  Vector<T, N> vector;
  __builtin_memcpy(&vector, from, sizeof vector);
  return vector;
}

template <class T, class V>
PRAGMANET_INLINE void store(T* to, const V& vector) {
  __builtin_memcpy(to, &vector, sizeof vector);
}

PRAGMANET_INLINE Index least(Index a, Index b) { return a < b ? a : b; }
PRAGMANET_INLINE Index greatest(Index a, Index b) { return a > b ? a : b; }

}  // namespace pragmanet::cpu
