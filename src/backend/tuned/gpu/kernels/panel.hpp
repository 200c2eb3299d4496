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
  static constexpr bool kAlongDepth = AlongDepth;
  static constexpr int kRuns = AlongDepth ? Lines : kPanelDepth;            ///< Contiguous runs,
  static constexpr int kRunQuads = (AlongDepth ? kPanelDepth : Lines) / 4;  ///< each of so many quads.

  /// Team memory serves 8 quads at once if they differ modulo 8. Lanes read runs that lie 4 apart, and an XOR
  /// with this spreads them over all 8 without any padding.
  LANE_INLINE static unsigned swizzle(unsigned run) { return run / 4 % 8; }

  /// Quad `base + rest`, counted along the runs. `base` is a multiple of 8, which the XOR leaves alone: kept
  /// apart, it becomes a constant in the instruction.
  LANE_INLINE Quad& quad(unsigned base, unsigned rest, unsigned swizzle) {
    return (quads + (rest ^ swizzle))[base];
  }

  LANE_INLINE float& element(unsigned run, unsigned i) {
    return reinterpret_cast<float*>(&quad(0, run * kRunQuads + i / 4, swizzle(run)))[i % 4];
  }

  /// Of the 32 lines that are number `group`, those from 4 * line_quad on, at depths from 4 * depth_quad on.
  LANE_INLINE Block block(unsigned group, unsigned line_quad, unsigned depth_quad) {
    Block block;
    UNROLL for (unsigned i = 0; i < 4; ++i) {
      const Quad values =
          AlongDepth ? quad(128 * group + 16 * line_quad + i / 2 * 8, i % 2 * 4 + depth_quad, line_quad)
                     : quad((4 * depth_quad + i) * kRunQuads + 8 * group, line_quad, depth_quad);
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
        Quad& to = panel.quad(pass * Lanes, lane, P::swizzle(run_of(lane, pass)));
        copy<4>(reinterpret_cast<float*>(&to), own_lines_[lane][pass % kOwnLines], depths[pass % kOwnDepths]);
      }
    });
  }

 private:
  static constexpr int kPasses = P::kRuns * P::kRunQuads / Lanes;
  static constexpr int kOwnLines = P::kAlongDepth ? kPasses : 1;
  static constexpr int kOwnDepths = P::kAlongDepth ? 1 : kPasses;

  LANE_INLINE static int run_of(int lane, int pass) {
    return pass * (Lanes / P::kRunQuads) + lane / P::kRunQuads;
  }
  LANE_INLINE static int position_of(int lane) { return lane % P::kRunQuads; }

  template <int N>
  LANE_INLINE void copy(float* to, Place line, Place depth) const {
    const bool valid = meet(line, depth);
    start_copy<N>(to, data_ + static_cast<unsigned>(valid ? line.offset + depth.offset : 0), valid);
  }

  LANE_INLINE void start_one_by_one(P& panel, int lane, int first, int depth) const {
    constexpr int kRunLength = 4 * P::kRunQuads;
#pragma nounroll
    for (int element = lane; element < P::kRuns * kRunLength; element += Lanes) {
      const int run = element / kRunLength, i = element % kRunLength;
      copy<1>(&panel.element(run, i),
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
