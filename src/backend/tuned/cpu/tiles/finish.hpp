// An epilogue, on one vector.
#pragma once

#include "backend/tuned/cpu/tiles.hpp"
#include "backend/tuned/cpu/vector.hpp"

namespace pragmanet::cpu {

/// Like all that follow, it lets a NaN through.
template <class V>
PRAGMANET_INLINE V between(V value, float least, float most) {
  value = value < least ? V{} + least : value;
  return value > most ? V{} + most : value;
}

template <class V>
PRAGMANET_INLINE V leaking(V value, float slope) {
  return value < 0 ? slope * value : value;
}

template <class Lanes, class V>
PRAGMANET_INLINE void finish(Lanes lanes, V sum, const Epilogue& epilogue, Index column, float* c) {
  if (epilogue.add) sum += lanes.load(c + column);
  if (epilogue.scale) sum *= lanes.load(epilogue.scale + column);
  if (epilogue.bias) sum += lanes.load(epilogue.bias + column);
  if (epilogue.joined != 0) sum += lanes.load(c + column + epilogue.joined);
  if (epilogue.relu)
    sum = epilogue.slope == 0 ? between(sum, 0, epilogue.most) : leaking(sum, epilogue.slope);
  lanes.store(c + column, sum, epilogue.streams);
}

template <int N>
PRAGMANET_INLINE void finish(Vector<float, N> sum, const Epilogue& epilogue, Index column, float* c) {
  finish(Whole<N>{}, sum, epilogue, column, c);
}

}  // namespace pragmanet::cpu
