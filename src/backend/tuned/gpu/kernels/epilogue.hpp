// From a lane's block of sums to device memory.
#pragma once

#include "backend/tuned/gpu/kernels/packs.hpp"
#include "backend/tuned/gpu/launches.hpp"

namespace pragmanet::gpu {

/// Four columns of a row, of which the last may not exist.
struct ColumnQuad {
  int first, columns;

  template <class T>
  LANE_INLINE Pack<T, 4> load(const T* row) const {
    if (columns % 4 == 0) return *reinterpret_cast<const Pack<T, 4>*>(row + first);
    Pack<T, 4> values;
    UNROLL for (int j = 0; j < 4; ++j) values[j] = first + j < columns ? row[first + j] : 0;
    return values;
  }

  template <class T>
  LANE_INLINE void store(T* row, const Pack<T, 4>& values) const {
    if (columns % 4 == 0) {
      *reinterpret_cast<Pack<T, 4>*>(row + first) = values;
      return;
    }
    UNROLL for (int j = 0; j < 4; ++j) {
      if (first + j < columns) row[first + j] = values[j];
    }
  }

  // Likewise for the row that starts at `offset` in a tensor of either type.

  LANE_INLINE Quad load(const void* values, bool narrow, int offset) const {
    return narrow ? from_halves<4>(load(static_cast<const std::uint16_t*>(values) + offset))
                  : load(static_cast<const float*>(values) + offset);
  }

  LANE_INLINE void store(void* values, bool narrow, int offset, Quad quad) const {
    narrow ? store(static_cast<std::uint16_t*>(values) + offset, to_halves<4>(quad))
           : store(static_cast<float*>(values) + offset, quad);
  }
};

/// The block's rows are one window, so pooling needs no other lane.
LANE_INLINE void write_pooled(const Output& output, const Block& block, const Place (&rows)[4],
                              ColumnQuad quad) {
  Quad best;
  Pack<Argmax, 4> argmaxes;
  UNROLL for (int j = 0; j < 4; ++j) {
    int argmax = kNoArgmax;
    best[j] = 0;
    UNROLL for (int i = 0; i < 4; ++i) {
      const float value = block.at[i][j];
      const bool wins = rows[i].bits == 0 && (argmax == kNoArgmax || value > best[j] || value != value);
      best[j] = wins ? value : best[j];
      argmax = wins ? i : argmax;
    }
    argmaxes[j] = output.relu && best[j] <= 0 ? kNoArgmax : argmax;
  }
  quad.store(output.c, output.narrow, rows[0].offset, best);
  quad.store(output.argmaxes + rows[0].offset, argmaxes);
}

LANE_INLINE void mask_block(const Output& output, Block& block, const Place (&rows)[4], ColumnQuad quad) {
  UNROLL for (int i = 0; i < 4; ++i) {
    const Quad y = rows[i].bits == 0 ? quad.load(output.mask, output.narrow, rows[i].offset) : Quad{};
    UNROLL for (int j = 0; j < 4; ++j) block.at[i][j] = y[j] <= 0 ? 0 : block.at[i][j];
  }
}

/// The block whose corner is (row, quad.first), in a product of `rows` rows.
LANE_INLINE void write_block(const Output& output, const Mapping& mapping, const Axis& c_rows, Block block,
                             int row, int rows, ColumnQuad quad) {
  if (row >= rows || quad.first >= quad.columns) return;
  const Quad bias = output.bias ? quad.load(output.bias) : Quad{};
  Place places[4];
  UNROLL for (int i = 0; i < 4; ++i) {
    places[i] = mapping.place(c_rows, row + i, rows);
    const Quad old =
        output.add && places[i].bits == 0 ? quad.load(output.c, output.narrow, places[i].offset) : Quad{};
    UNROLL for (int j = 0; j < 4; ++j) {
      const float sum = block.at[i][j] + old[j] + bias[j];
      block.at[i][j] = output.relu && sum < 0 ? 0 : sum;
    }
  }
  if (output.argmaxes) return write_pooled(output, block, places, quad);
  if (output.mask) mask_block(output, block, places, quad);
  UNROLL for (int i = 0; i < 4; ++i) {
    const float* sums = block.at[i];
    if (places[i].bits == 0)
      quad.store(output.c, output.narrow, places[i].offset, Quad{sums[0], sums[1], sums[2], sums[3]});
  }
}

}  // namespace pragmanet::gpu
