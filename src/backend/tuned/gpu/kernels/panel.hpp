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

/// Fills the stages of one tile, each of `Panels` panels. Consecutive lanes take consecutive quads, so a warp
/// reads whole sectors. A lane keeps to the same lines, and has one depth in each panel.
template <class P, int Lanes, int Panels, bool OnlyQuads>
class PanelLoader {
 public:
  /// The tile takes `lines` from `first_line` on, and the depths up to `end`.
  LANE_INLINE PanelLoader(const float* data, const Mapping& mapping, const OperandMapping& operand,
                          int first_line, int lines, int end)
      : data_(data),
        mapping_(mapping),
        operand_(operand),
        in_quads_(OnlyQuads || operand.in_quads),
        first_line_(first_line),
        lines_(lines),
        end_(end) {
    const Axis axis = operand.lines;
    each_lane<Lanes>([&](int lane) {
      UNROLL for (int pass = 0; pass < kPasses; ++pass) own_lines_[lane][pass] =
          as_line(mapping.place(axis, first_line + line_of(lane, pass), lines));
    });
  }

  /// Finds the places of the stage that starts at depth `first`.
  LANE_INLINE void look_up(int first) {
    each_lane<Lanes>([&](int lane) {
      UNROLL for (int i = 0; i < Panels; ++i) own_depths_[lane][i] =
          as_depth(mapping_.place(operand_.depth, first + i * kPanelDepth + depth_of(lane), end_));
    });
  }

  /// Starts copying the stage that was looked up.
  LANE_INLINE void start(P (&stage)[Panels], int first) {
    each_lane<Lanes>([&](int lane) {
      UNROLL for (int i = 0; i < Panels; ++i) {
        if (!in_quads_) {
          start_one_by_one(stage[i], lane, first + i * kPanelDepth);
          continue;
        }
        UNROLL for (int pass = 0; pass < kPasses; ++pass)
            copy<4>(reinterpret_cast<float*>(&quad_of(stage[i], lane, pass)), own_lines_[lane][pass],
                    own_depths_[lane][i]);
      }
    });
  }

 private:
  static constexpr int kPasses = P::kRuns * P::kRunQuads / Lanes;
  static constexpr int kRunLanes =
      P::kAlongDepth ? P::kRunQuads : Lanes / kPanelDepth;  // So many share a run.

  LANE_INLINE static int line_of(int lane, int pass) {
    return P::kAlongDepth ? pass * (Lanes / kRunLanes) + lane / kRunLanes
                          : 4 * (pass * kRunLanes + lane % kRunLanes);
  }
  LANE_INLINE static int depth_of(int lane) {
    return P::kAlongDepth ? 4 * (lane % kRunLanes) : lane / kRunLanes;
  }

  LANE_INLINE static Quad& quad_of(P& panel, int lane, int pass) {
    if constexpr (P::kAlongDepth) return panel.quad(pass * Lanes, lane, P::swizzle(line_of(lane, pass)));
    return panel.quad(pass * kRunLanes, depth_of(lane) * P::kRunQuads + lane % kRunLanes,
                      P::swizzle(depth_of(lane)));
  }

  template <int N>
  LANE_INLINE void copy(float* to, Place line, Place depth) const {
    const bool valid = meet(line, depth);
    start_copy<N>(to, data_ + static_cast<unsigned>(valid ? line.offset + depth.offset : 0), valid);
  }

  /// A lane takes the same element of every run that it visits.
  LANE_INLINE void start_one_by_one(P& panel, int lane, int first) const {
    constexpr int kRunLength = 4 * P::kRunQuads;
    static_assert(OnlyQuads || Lanes % kRunLength == 0);
    const int i = lane % kRunLength;
    const Place own = P::kAlongDepth ? mapping_.place(operand_.depth, first + i, end_)
                                     : mapping_.place(operand_.lines, first_line_ + i, lines_);
    const Axis runs = P::kAlongDepth ? operand_.lines : operand_.depth;
#pragma nounroll
    for (int run = lane / kRunLength; run < P::kRuns; run += Lanes / kRunLength) {
      const Place other = P::kAlongDepth ? mapping_.place(runs, first_line_ + run, lines_)
                                         : mapping_.place(runs, first + run, end_);
      copy<1>(&panel.element(run, i), as_line(P::kAlongDepth ? other : own),
              as_depth(P::kAlongDepth ? own : other));
    }
  }

  const float* data_;
  const Mapping& mapping_;
  const OperandMapping& operand_;
  bool in_quads_;
  int first_line_, lines_, end_;
  PerLane<Place[kPasses], Lanes> own_lines_;
  PerLane<Place[Panels], Lanes> own_depths_;
};

}  // namespace pragmanet::gpu
