#pragma once

#include "core/index.hpp"

namespace pragmanet {

/// Four floats from each of a to d become the columns of four rows, which lie `pitch` apart.
[[gnu::always_inline]] inline void transpose_four(const float* a, const float* b, const float* c,
                                                  const float* d, float* to, Index pitch) {
  using Quad [[gnu::vector_size(16)]] = float;
  const Quad first{a[0], a[1], a[2], a[3]}, second{b[0], b[1], b[2], b[3]};
  const Quad third{c[0], c[1], c[2], c[3]}, fourth{d[0], d[1], d[2], d[3]};
  const Quad ab_low = __builtin_shufflevector(first, second, 0, 4, 1, 5);
  const Quad ab_high = __builtin_shufflevector(first, second, 2, 6, 3, 7);
  const Quad cd_low = __builtin_shufflevector(third, fourth, 0, 4, 1, 5);
  const Quad cd_high = __builtin_shufflevector(third, fourth, 2, 6, 3, 7);
  const Quad rows[]{__builtin_shufflevector(ab_low, cd_low, 0, 1, 4, 5),
                    __builtin_shufflevector(ab_low, cd_low, 2, 3, 6, 7),
                    __builtin_shufflevector(ab_high, cd_high, 0, 1, 4, 5),
                    __builtin_shufflevector(ab_high, cd_high, 2, 3, 6, 7)};
  for (Index i = 0; i < 4; ++i) __builtin_memcpy(to + i * pitch, &rows[i], sizeof(Quad));
}

}  // namespace pragmanet
