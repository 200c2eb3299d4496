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

/// launch<N>() with the widest N that divides `count`.
template <class Launch>
void with_widest_packs(Index count, const Launch& launch) {
  count % 4 == 0 ? launch.template operator()<4>() : launch.template operator()<1>();
}

}  // namespace pragmanet::gpu
