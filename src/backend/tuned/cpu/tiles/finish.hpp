// An epilogue, on one vector or on a tile.
#pragma once

#include "backend/tuned/cpu/tiles.hpp"
#include "backend/tuned/cpu/vector.hpp"

namespace pragmanet::cpu {

/// Like all that follow, it lets a NaN through.
template <class V>
PRAGMANET_INLINE V between(V value, float least, float most) {
  const V low = least - V{},
          high = most - V{};  // With the same vector on both sides, each is one instruction.
  value = value < low ? low : value;
  return value > high ? high : value;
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

/// body(row, vector), unrolled in full, because a run-time index would move the sums out of registers.
template <int Rows, int Vectors, class Body>
PRAGMANET_INLINE void for_each_sum(const Body& body) {
#pragma GCC unroll 16
  for (Index r = 0; r < Rows; ++r) {
#pragma GCC unroll 16
    for (Index v = 0; v < Vectors; ++v) body(r, v);
  }
}

/// For a tile of sums, which asks each question only once. Row r starts at row(r).
template <class Lanes, class V, int Rows, int Vectors, class Row>
PRAGMANET_INLINE void finish_tile(Lanes lanes, V (&sums)[Rows][Vectors], const Epilogue& epilogue,
                                  Index column, const Row& row) {
  constexpr Index kLanes = sizeof(V) / sizeof(float);
  const auto each = [&](const auto& body) PRAGMANET_INLINE_LAMBDA {
    for_each_sum<Rows, Vectors>(
        [&](Index r, Index v) PRAGMANET_INLINE_LAMBDA { body(sums[r][v], row(r), column + v * kLanes); });
  };
  if (epilogue.add)
    each([&](V& sum, float* c, Index j) PRAGMANET_INLINE_LAMBDA { sum += lanes.load(c + j); });
  if (epilogue.scale)
    each([&](V& sum, float*, Index j) PRAGMANET_INLINE_LAMBDA { sum *= lanes.load(epilogue.scale + j); });
  if (epilogue.bias)
    each([&](V& sum, float*, Index j) PRAGMANET_INLINE_LAMBDA { sum += lanes.load(epilogue.bias + j); });
  if (epilogue.joined != 0)
    each([&](V& sum, float* c, Index j)
             PRAGMANET_INLINE_LAMBDA { sum += lanes.load(c + j + epilogue.joined); });
  if (epilogue.relu && epilogue.slope == 0)
    each([&](V& sum, float*, Index) PRAGMANET_INLINE_LAMBDA { sum = between(sum, 0, epilogue.most); });
  if (epilogue.relu && epilogue.slope != 0)
    each([&](V& sum, float*, Index) PRAGMANET_INLINE_LAMBDA { sum = leaking(sum, epilogue.slope); });
  if (epilogue.streams) {
    each([&](V& sum, float* c, Index j) PRAGMANET_INLINE_LAMBDA { lanes.store(c + j, sum, true); });
  } else {
    each([&](V& sum, float* c, Index j) PRAGMANET_INLINE_LAMBDA { lanes.store(c + j, sum); });
  }
}

template <int N>
PRAGMANET_INLINE void finish(Vector<float, N> sum, const Epilogue& epilogue, Index column, float* c) {
  finish(Whole<N>{}, sum, epilogue, column, c);
}

}  // namespace pragmanet::cpu
