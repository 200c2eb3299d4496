// An operand on its way to the lanes: from device memory to a panel in team memory, and from there to blocks.
#pragma once

#include "backend/tuned/gpu/kernels/lanes.hpp"
#include "backend/tuned/gpu/launches.hpp"

namespace pragmanet::gpu {

/// The bits that keep a line or a depth that is kNowhere from pairing with anything.
LANE_INLINE Place as_line(Place place) { return {place.offset, place.bits | 1U << 31}; }
LANE_INLINE Place as_depth(Place place) { return {place.offset, place.bits | 1U << 30}; }
LANE_INLINE bool meet(Place line, Place depth) { return (line.bits & depth.bits) == 0; }

/// `Lines` x kPanelDepth of an operand, contiguous the same way as in device memory.
template <int Lines, bool AlongDepth>
struct Panel {
  static constexpr int kLines = Lines;
  static constexpr bool kAlongDepth = AlongDepth;
  static constexpr int kRuns = AlongDepth ? Lines : kPanelDepth;            ///< Contiguous runs,
  static constexpr int kRunQuads = (AlongDepth ? kPanelDepth : Lines) / 4;  ///< each of so many quads.

  /// Team memory serves 8 quads at once if they differ modulo 8. Lanes read runs that lie 4 apart, which
  /// this XOR spreads over all 8 without any padding.
  LANE_INLINE Quad& quad(int run, int position) {
    return quads[(run * kRunQuads + position) ^ (run >> 2 & 7)];
  }

  /// Lines 4 * line_quad on, at depths 4 * depth_quad on.
  LANE_INLINE Block block(int line_quad, int depth_quad) {
    Block block;
    UNROLL for (int i = 0; i < 4; ++i) {
      const Quad values =
          AlongDepth ? quad(4 * line_quad + i, depth_quad) : quad(4 * depth_quad + i, line_quad);
      UNROLL for (int j = 0; j < 4; ++j)(AlongDepth ? block.at[i][j] : block.at[j][i]) = values[j];
    }
    return block;
  }

  Quad quads[kRuns * kRunQuads];
};

/// Fills panels for one tile. Consecutive lanes take consecutive quads, so a warp reads whole sectors.
template <class P, int Lanes>
class PanelLoader {
 public:
  /// The tile's lines start at `first_line`, of `lines`.
  LANE_INLINE PanelLoader(const float* data, const Mapping& mapping, const OperandMapping& operand,
                          int first_line, int lines)
      : data_(data),
        mapping_(mapping),
        operand_(operand),
        depth_axis_(operand.depth),
        in_quads_(operand.in_quads),
        first_line_(first_line),
        lines_(lines) {
    const Axis axis = operand.lines;
    each_lane<Lanes>([&](int lane) {
      UNROLL for (int pass = 0; pass < kOwnLines; ++pass) {
        const int line = P::kAlongDepth ? run_of(lane, pass) : 4 * position_of(lane);
        own_lines_[lane][pass] = as_line(mapping.place(axis, first_line + line, lines));
      }
    });
  }

  /// Starts copying the depths from `first` on, of `depth`.
  LANE_INLINE void start(P& panel, int first, int depth) {
    each_lane<Lanes>([&](int lane) {
      if (!in_quads_) return start_one_by_one(panel, lane, first, depth);
      Place depths[kOwnDepths];
      UNROLL for (int pass = 0; pass < kOwnDepths; ++pass) {
        const int k = P::kAlongDepth ? 4 * position_of(lane) : run_of(lane, pass);
        depths[pass] = as_depth(mapping_.place(depth_axis_, first + k, depth));
      }
      UNROLL for (int pass = 0; pass < kPasses; ++pass) {
        copy<4>(panel.quad(run_of(lane, pass), position_of(lane)).values, own_lines_[lane][pass % kOwnLines],
                depths[pass % kOwnDepths]);
      }
    });
  }

 private:
  static constexpr int kPasses = P::kRuns * P::kRunQuads / Lanes;
  static constexpr int kOwnLines = P::kAlongDepth ? kPasses : 1;
  static constexpr int kOwnDepths = P::kAlongDepth ? 1 : kPasses;

  LANE_INLINE static int run_of(int lane, int pass) { return (pass * Lanes + lane) / P::kRunQuads; }
  LANE_INLINE static int position_of(int lane) { return lane % P::kRunQuads; }

  template <int N>
  LANE_INLINE void copy(float* to, Place line, Place depth) const {
    const bool valid = meet(line, depth);
    start_copy<N>(to, data_ + (valid ? line.offset + depth.offset : 0), valid);
  }

  LANE_INLINE void start_one_by_one(P& panel, int lane, int first, int depth) const {
    constexpr int kRunLength = 4 * P::kRunQuads;
#pragma nounroll
    for (int element = lane; element < P::kRuns * kRunLength; element += Lanes) {
      const int run = element / kRunLength, i = element % kRunLength;
      copy<1>(&panel.quad(run, i / 4)[i % 4],
              as_line(mapping_.place(operand_.lines, first_line_ + (P::kAlongDepth ? run : i), lines_)),
              as_depth(mapping_.place(depth_axis_, first + (P::kAlongDepth ? i : run), depth)));
    }
  }

  const float* data_;
  const Mapping& mapping_;
  const OperandMapping& operand_;
  Axis depth_axis_;
  bool in_quads_;
  int first_line_, lines_;
  PerLane<Place[kOwnLines], Lanes> own_lines_;  // A lane's lines stay the same all along the depth.
};

}  // namespace pragmanet::gpu
