// An operand on its way to the lanes: from device memory to a panel in team memory, and from there to blocks.
#pragma once

#include "backend/tuned/gpu/kernels/lanes.hpp"
#include "backend/tuned/gpu/launches.hpp"

namespace pragmanet::gpu {

/// The bits that keep a line or a depth that is kNowhere from pairing with anything.
LANE_INLINE Place as_line(Place place) { return {place.offset, place.bits | 1U << 31}; }
LANE_INLINE Place as_depth(Place place) { return {place.offset, place.bits | 1U << 30}; }
LANE_INLINE bool meet(Place line, Place depth) { return (line.bits & depth.bits) == 0; }

/// `Lines` x kDepth of an operand of T, contiguous the same way as in device memory.
template <class T, int Lines, bool AlongDepth>
struct Panel {
  using Element = T;
  static constexpr bool kAlongDepth = AlongDepth;
  static constexpr int kQuad = sizeof(Quad) / sizeof(T), kDepth = kPanelWords / 4 * kQuad;
  static constexpr int kRuns = AlongDepth ? Lines : kDepth;                ///< Contiguous runs,
  static constexpr int kRunQuads = (AlongDepth ? kDepth : Lines) / kQuad;  ///< each of so many quads.

  /// A word is then made of two runs' halves.
  static constexpr bool kPairsRuns = !AlongDepth && kQuad == 8;

  /// Team memory serves 8 quads at once if they differ modulo 8. Lanes read runs that lie 4 apart, and an XOR
  /// with this spreads them over all 8 without any padding. Paired runs are read 8 apart, at every other
  /// quad, and are written two at once.
  LANE_INLINE static unsigned swizzle(unsigned run) {
    return kPairsRuns ? (run / 8 % 2 + run / 16 * 4) ^ (kRunQuads >= 8 ? run % 2 * 4 : 0) : run / 4 % 8;
  }

  /// Quad `base + rest`, counted along the runs. `base` is a multiple of 8, which the XOR leaves alone: kept
  /// apart, it becomes a constant in the instruction.
  LANE_INLINE Quad& quad(unsigned base, unsigned rest, unsigned swizzle) {
    return (quads + (rest ^ swizzle))[base];
  }

  LANE_INLINE T& element(unsigned run, unsigned i) {
    return reinterpret_cast<T*>(&quad(0, run * kRunQuads + i / kQuad, swizzle(run)))[i % kQuad];
  }

  /// Of the 32 lines that are number `group`, those from 4 * line_quad on, at words from 4 * depth_quad on.
  LANE_INLINE Block block(unsigned group, unsigned line_quad, unsigned depth_quad) {
    Block block;
    UNROLL for (unsigned i = 0; i < 4; ++i) {
      const Quad values =
          AlongDepth   ? quad(128 * group + 16 * line_quad + i / 2 * 8, i % 2 * 4 + depth_quad, line_quad)
          : kPairsRuns ? paired(group, line_quad, depth_quad, i)
                       : quad((4 * depth_quad + i) * kRunQuads + 8 * group, line_quad, depth_quad);
      UNROLL for (int j = 0; j < 4; ++j)(AlongDepth ? block.at[i][j] : block.at[j][i]) = values[j];
    }
    return block;
  }

  /// One word of depth for each of a block's lines.
  LANE_INLINE Quad paired(unsigned group, unsigned line_quad, unsigned depth_quad, unsigned word) {
    Pack<Word, 2> runs[2];
    UNROLL for (unsigned odd = 0; odd < 2; ++odd) {
      const unsigned start = (2 * word + odd) * kRunQuads;
      Quad& both = quad(8 * depth_quad * kRunQuads + start / 8 * 8 + group / 2 * 8,
                        start % 8 + group % 2 * 4 + line_quad / 2, swizzle(8 * depth_quad + odd));
      runs[odd] = reinterpret_cast<Pack<Word, 2>*>(&both)[line_quad % 2];
    }
    Quad words;
    UNROLL for (int line = 0; line < 4; ++line) words[line] =
        std::bit_cast<float>(halves_of(runs[0][line / 2], runs[1][line / 2], line % 2));
    return words;
  }

  Quad quads[kRuns * kRunQuads];
};

/// Fills the stages of one tile, each of `Panels` panels. Consecutive lanes take consecutive quads, so a warp
/// reads whole sectors. A lane keeps to the same lines, and has one depth in each panel.
template <class P, int Lanes, int Panels, bool OnlyQuads>
class PanelLoader {
 public:
  using T = typename P::Element;

  /// The tile takes `lines` from `first_line` on, and the depths up to `end`. With `argmaxes`, the operand
  /// must be in quads.
  LANE_INLINE PanelLoader(const void* data, const Argmax* argmaxes, const Mapping& mapping,
                          const OperandMapping& operand, int first_line, int lines, int end)
      : data_(static_cast<const T*>(data)),
        argmaxes_(argmaxes),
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
          as_depth(mapping_.place(operand_.depth, first + i * P::kDepth + depth_of(lane), end_));
    });
  }

  /// Starts copying the stage that was looked up.
  LANE_INLINE void start(P (&stage)[Panels], int first) {
    each_lane<Lanes>([&](int lane) {
      UNROLL for (int i = 0; i < Panels; ++i) {
        if (!in_quads_) {
          start_one_by_one(stage[i], lane, first + i * P::kDepth);
        } else if (argmaxes_) {
          unpool(stage[i], lane, own_depths_[lane][i]);
        } else {
          UNROLL for (int pass = 0; pass < kPasses; ++pass)
              copy<P::kQuad>(reinterpret_cast<T*>(&quad_of(stage[i], lane, pass)), own_lines_[lane][pass],
                             own_depths_[lane][i]);
        }
      }
    });
  }

 private:
  static constexpr int kPasses = P::kRuns * P::kRunQuads / Lanes;
  static constexpr int kRunLanes = P::kAlongDepth ? P::kRunQuads : Lanes / P::kDepth;  // So many share a run.

  LANE_INLINE static int line_of(int lane, int pass) {
    return P::kAlongDepth ? pass * (Lanes / kRunLanes) + lane / kRunLanes
                          : P::kQuad * (pass * kRunLanes + lane % kRunLanes);
  }
  LANE_INLINE static int depth_of(int lane) {
    return P::kAlongDepth ? P::kQuad * (lane % kRunLanes) : lane / kRunLanes;
  }

  LANE_INLINE static Quad& quad_of(P& panel, int lane, int pass) {
    if constexpr (P::kAlongDepth) return panel.quad(pass * Lanes, lane, P::swizzle(line_of(lane, pass)));
    const int start = pass * kRunLanes;
    return panel.quad(start / 8 * 8, depth_of(lane) * P::kRunQuads + start % 8 + lane % kRunLanes,
                      P::swizzle(depth_of(lane)));
  }

  template <int N>
  LANE_INLINE void copy(T* to, Place line, Place depth) const {
    const bool valid = meet(line, depth);
    start_copy<N>(to, data_ + static_cast<unsigned>(valid ? line.offset + depth.offset : 0), valid);
  }

  /// Each element gets its window's gradient if it was the largest there, and otherwise zero. That takes it
  /// through registers, and other teams hide the wait.
  LANE_INLINE void unpool(P& panel, int lane, Place depth) {
    using Winners = Pack<Word, P::kQuad / 4>;
    const Windows windows = mapping_.a_windows;
    UNROLL for (int pass = 0; pass < kPasses; ++pass) {
      const Place line = own_lines_[lane][pass];
      // Masking the line's offset first would hold a register for each pass, all through the tile.
      const int carry = line.offset & depth.offset, within = (line.offset ^ depth.offset) & 3;
      const int window = line.offset + depth.offset - within +
                         (carry & Windows::kRow ? windows.down - 2 * Windows::kRow : 0) +
                         (carry & Windows::kColumn ? windows.across - 2 * Windows::kColumn : 0);
      const bool valid = meet(line, depth);
      const unsigned at = valid ? window : 0, element = valid ? within : 4;
      auto words = *reinterpret_cast<const Pack<Word, 4>*>(data_ + at);
      const Winners misses = *reinterpret_cast<const Winners*>(argmaxes_ + at) ^ element * 0x01010101;
      UNROLL for (int i = 0; i < P::kQuad; ++i) {
        const Word own = P::kQuad == 4 ? ~0U : 0xffffU << i % 2 * 16;
        if (misses[i / 4] & 0xffU << i % 4 * 8) words[i * 4 / P::kQuad] &= ~own;
      }
      quad_of(panel, lane, pass) = __builtin_bit_cast(Quad, words);
    }
  }

  /// A lane takes the same element of every run that it visits.
  LANE_INLINE void start_one_by_one(P& panel, int lane, int first) const {
    constexpr int kRunLength = P::kQuad * P::kRunQuads;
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

  const T* data_;
  const Argmax* argmaxes_;
  const Mapping& mapping_;
  const OperandMapping& operand_;
  bool in_quads_;
  int first_line_, lines_, end_;
  PerLane<Place[kPasses], Lanes> own_lines_;
  PerLane<Place[Panels], Lanes> own_depths_;
};

}  // namespace pragmanet::gpu
