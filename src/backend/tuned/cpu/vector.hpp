// Vectors of N lanes in GCC's notation, which Clang shares. Arithmetic, comparison and ?: work lane by lane.
#pragma once

#include "core/index.hpp"

// For helpers that files of several instruction sets include. Were one left as a function, the linker could
// hand its AVX-512 copy to everybody.
#define PRAGMANET_INLINE [[gnu::always_inline]] inline
#define PRAGMANET_INLINE_LAMBDA __attribute__((always_inline))
// Clang's `flatten` reaches only one call deep.
#if __has_cpp_attribute(clang::always_inline)
#define PRAGMANET_INLINE_CALL [[clang::always_inline]]
#else
#define PRAGMANET_INLINE_CALL
#endif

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

/// A store that passes the caches by, and so needn't first read its line. `to` is aligned.
template <class V>
PRAGMANET_INLINE void stream(float* to, const V& vector) {
#if __has_builtin(__builtin_nontemporal_store)
  __builtin_nontemporal_store(vector, reinterpret_cast<V*>(to));
#else
  store(to, vector);
#endif
}

/// Loads and stores all N lanes.
template <int N>
struct Whole {
  PRAGMANET_INLINE Vector<float, N> load(const float* from) const { return cpu::load<N>(from); }
  PRAGMANET_INLINE void store(float* to, Vector<float, N> vector, bool streams = false) const {
    streams ? stream(to, vector) : cpu::store(to, vector);
  }
};

/// Loads and stores only the first `count` lanes. The others are loaded as zeros.
template <class Isa>
struct Leading {
  using Floats = Vector<float, Isa::kLanes>;

  PRAGMANET_INLINE Floats load(const float* from) const { return Isa::load_first(from, count); }
  PRAGMANET_INLINE void store(float* to, Floats vector, bool /*streams*/ = false) const {
    Isa::store_first(to, vector, count);
  }

  Index count;
};

/// body(Whole or Leading, where they start), over `count` floats.
template <class Isa, class Body>
PRAGMANET_INLINE void for_lanes(Index count, const Body& body) {
  Index first = 0;
  for (; first + Isa::kLanes <= count; first += Isa::kLanes) body(Whole<Isa::kLanes>{}, first);
  if (first < count) body(Leading<Isa>{count - first}, first);
}

/// Runs ahead of a kernel that reads an array more or less in order, and fetches it into the cache.
struct Scout {
  /// For so many lines that were written.
  PRAGMANET_INLINE void advance(Index lines) {
    for (Index i = 0; i < lines * pace; ++i, place += 16) __builtin_prefetch(place, 0, 2);
  }

  const float* place;
  Index pace;
};

PRAGMANET_INLINE Index least(Index a, Index b) { return a < b ? a : b; }
PRAGMANET_INLINE Index greatest(Index a, Index b) { return a > b ? a : b; }

}  // namespace pragmanet::cpu
