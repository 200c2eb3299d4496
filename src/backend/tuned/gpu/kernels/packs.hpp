// A sweep gives each thread N = 4 neighbours where the sizes allow, and otherwise one.
#pragma once

#include <type_traits>

#include "backend/tuned/gpu/kernels/lanes.hpp"
#include "core/index.hpp"

namespace pragmanet::gpu {

template <int N, class T>
LANE_INLINE auto* packs(T* values) {
  using Plain = Pack<std::remove_const_t<T>, N>;
  return reinterpret_cast<std::conditional_t<std::is_const_v<T>, const Plain, Plain>*>(values);
}

/// The bits of N bfloat16.
template <int N>
using Halves = Pack<std::uint16_t, N>;

template <int N>
LANE_INLINE Pack<float, N> from_halves(Halves<N> halves) {
  return __builtin_bit_cast(Pack<float, N>, __builtin_convertvector(halves, Pack<Word, N>) << 16);
}

template <int N>
LANE_INLINE Halves<N> to_halves(Pack<float, N> values) {
  if constexpr (N == 1) {
    return static_cast<std::uint16_t>(pair_of(values[0], 0));
  } else {
    return __builtin_bit_cast(Halves<4>,
                              (Pack<Word, 2>{pair_of(values[0], values[1]), pair_of(values[2], values[3])}));
  }
}

// Pack i of a tensor in float32 or, if `narrow`, in bfloat16. A sweep waits for memory, so it can ask which
// as it runs, and need not be compiled for each.

template <int N>
LANE_INLINE Pack<float, N> load(const void* values, bool narrow, unsigned i) {
  return narrow ? from_halves<N>(static_cast<const Halves<N>*>(values)[i])
                : static_cast<const Pack<float, N>*>(values)[i];
}

template <int N>
LANE_INLINE void store(void* values, bool narrow, unsigned i, Pack<float, N> pack) {
  if (narrow) {
    static_cast<Halves<N>*>(values)[i] = to_halves<N>(pack);
  } else {
    static_cast<Pack<float, N>*>(values)[i] = pack;
  }
}

LANE_INLINE float load_one(const void* values, bool narrow, unsigned i) {
  return load<1>(values, narrow, i)[0];
}

/// launch<N>() with the widest N that divides `count`.
template <class Launch>
void with_widest_packs(Index count, const Launch& launch) {
  count % 4 == 0 ? launch.template operator()<4>() : launch.template operator()<1>();
}

}  // namespace pragmanet::gpu
