// An epilogue, on one vector.
#pragma once

#include "backend/tuned/cpu/tiles.hpp"
#include "backend/tuned/cpu/vector.hpp"

namespace pragmanet::cpu {

template <int N>
PRAGMANET_INLINE Vector<float, N> rectified(Vector<float, N> sum, float slope) {
  return sum < 0 ? (slope == 0 ? Vector<float, N>{} : slope * sum) : sum;
}

template <int N>
PRAGMANET_INLINE void finish(Vector<float, N> sum, const Epilogue& epilogue, Index column, float* c) {
  if (epilogue.add) sum += load<N>(c + column);
  if (epilogue.bias) sum += load<N>(epilogue.bias + column);
  store(c + column, epilogue.relu ? rectified<N>(sum, epilogue.slope) : sum);
}

}  // namespace pragmanet::cpu
