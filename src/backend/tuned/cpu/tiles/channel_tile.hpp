// The register tile of a depthwise convolution: a few rows by one vector of channels.
#pragma once

#include "backend/tuned/cpu/tiles/dense_tile.hpp"

namespace pragmanet::cpu {

template <int N, int Rows>
PRAGMANET_INLINE void multiply_channel_tile(const ChannelBlock& block, Index row, Index channel) {
  const float* a[Rows];
#pragma GCC unroll 16
  for (int r = 0; r < Rows; ++r) a[r] = block.a.data + block.a.rows[row + r] + channel;
  Vector<float, N> sums[Rows] = {};
  for (Index k = 0; k < block.depth; ++k) {
    const Vector<float, N> b = load<N>(block.b + block.b_depth[k] + channel);
#pragma GCC unroll 16
    for (int r = 0; r < Rows; ++r) sums[r] += load<N>(a[r] + block.a.columns[k]) * b;
  }
#pragma GCC unroll 16
  for (int r = 0; r < Rows; ++r) finish<N>(sums[r], block.epilogue, channel, block.c + block.c_rows[row + r]);
}

template <class Isa, int Rows>
PRAGMANET_INLINE void multiply_channel_rows(const ChannelBlock& block, Index row) {
  Index channel = 0;
  for (; channel + Isa::kLanes <= block.channels; channel += Isa::kLanes)
    multiply_channel_tile<Isa::kLanes, Rows>(block, row, channel);
  for (; channel + 4 <= block.channels; channel += 4) multiply_channel_tile<4, Rows>(block, row, channel);
  for (; channel < block.channels; ++channel) multiply_channel_tile<1, Rows>(block, row, channel);
}

template <class Isa>
void multiply_channels(const ChannelBlock& shared_block) {
  constexpr int kRows = 9;  // The taps of a 3 x 3 filter, which are the rows of its weight gradient.
  const ChannelBlock block = shared_block;  // A copy that the stores cannot alias.
  Index row = 0;
  for (; row + kRows <= block.rows; row += kRows) multiply_channel_rows<Isa, kRows>(block, row);
  for (; row < block.rows; ++row) multiply_channel_rows<Isa, 1>(block, row);
}

}  // namespace pragmanet::cpu
