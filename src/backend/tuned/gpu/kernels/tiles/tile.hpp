// The tile under every matrix product on a GPU. docs/gpu.md walks through it.
#pragma once

#include "backend/tuned/gpu/kernels/epilogue.hpp"
#include "backend/tuned/gpu/kernels/panel.hpp"

namespace pragmanet::gpu {

/// A warp's lanes are 8 down by 4 across, and each owns 4 rows by twice 4 columns of every 32 x 32 that the
/// warp computes. That is so with and without tensor cores, and one epilogue serves both. On AMD's matrix
/// cores, a lane owns 16 rows by 4 columns of a wave's 64 x 64.
template <Precision P, ProductPass Pass, int Shape>
class Tile {
 public:
  static constexpr TileShape kShape = kTileShapes[Shape];
  static constexpr int kRows = kShape.rows(), kColumns = kShape.columns(),
                       kLanes = kShape.warps() * kWarpSize;

  /// Teams share a multiprocessor only if their registers fit, and Clang 19 has just one way to cap those:
  /// promising a larger team. 256 lanes leave each 255 registers, 384 leave 168 and 512 leave 128. These are
  /// the tightest caps at which nothing spills.
  static constexpr int kPromisedLanes = [] {
    if (kShape.blocks_down == 1) return P == Precision::fp32 ? 384 : 512;
    const bool lean = P == Precision::tf32 ? Pass != ProductPass::weight_gradient
                                           : P == Precision::bf16 && Pass == ProductPass::forward;
    return lean && kLanes < 256 && !kShape.is_wide() ? 384 : 256;
  }();

  using Element = std::conditional_t<P == Precision::bf16, Bf16, float>;
  using PanelA = Panel<Element, kRows, Pass != ProductPass::weight_gradient>;
  using PanelB = Panel<Element, kColumns, Pass == ProductPass::forward>;
  static constexpr int kPanelDepth = PanelA::kDepth;

  /// Where the OpenMP runtime keeps some team memory for itself, the largest static tile has a stage less.
  static constexpr int kStages = kShape.dynamic_bytes() > 0
                                     ? kShape.stages
                                     : std::min(kShape.stages, kTeamBytes / kShape.stage_bytes());

  struct Stages {
    PanelA a[kStages][kShape.panels];
    PanelB b[kStages][kShape.panels];

    LANE_INLINE Stages& get() { return *this; }
  };
  using TeamMemory = std::conditional_t<(kShape.dynamic_bytes() > 0), DynamicMemory<Stages>, Stages>;

  /// Called by every thread of every team.
  LANE_INLINE static void compute_all(TeamMemory& team, int tiles, const ProductJob& job) {
    const auto pieces = [](int total, int each) { return (total + each - 1) / each; };
    const int down = pieces(job.rows, kRows), across = pieces(job.columns, kColumns);
    const int chunk_depth = pieces(pieces(job.depth, kPanelDepth), job.chunks) * kPanelDepth;
    each_tile<kLanes>(tiles, [&](int tile) {
      const int chunk = tile / (down * across), first = chunk * chunk_depth;
      ProductJob own = job;
      const int chunk_start = chunk * job.chunk_pitch;
      own.output.c = static_cast<float*>(job.output.c) + chunk_start;
      if (Pass == ProductPass::weight_gradient && own.output.row_sums) own.output.row_sums += chunk_start;
      if constexpr (kHasWaves || !kShape.in_waves) {
        Tile().compute(team.get(), own, tile / across % down * kRows, tile % across * kColumns, first,
                       lesser(first + chunk_depth, job.depth));
      }
    });
  }

 private:
  static constexpr int kDown = kShape.blocks_down, kAcross = kShape.blocks_across;
  static constexpr int kOwnRows = (kRows + kLanes - 1) / kLanes;  // Whose sums a lane keeps.

  /// The tile whose corner is (row, column), over the depths from `first` to `end`.
  LANE_INLINE void compute(Stages& team, const ProductJob& job, int row, int column, int first, int end) {
    constexpr int kStageDepth = kShape.panels * kPanelDepth, kAhead = (kStages - 1) * kStageDepth;
    const Mapping& mapping = *job.mapping;
    PanelLoader<PanelA, kLanes, kShape.panels, kShape.is_wide()> a(
        job.a, Pass == ProductPass::forward ? nullptr : job.argmaxes, mapping, mapping.a, row, job.rows, end);
    PanelLoader<PanelB, kLanes, kShape.panels, kShape.is_wide()> b(job.b, nullptr, mapping, mapping.b, column,
                                                                   job.columns, end);
    const bool sums_rows = Pass == ProductPass::weight_gradient && column == 0 && job.output.row_sums;

#pragma nounroll
    for (int next = first, filled = 0; next < end + kAhead; next += kStageDepth) {
      // A warp that is early reads the tables while it waits, and the copies start straight after the
      // barrier.
      a.look_up(next);
      b.look_up(next);
      finish_copies_but<kStages - 2>();
      // After this, the next stage to multiply is complete, and nobody still reads the next to fill.
#pragma omp barrier
      if (next < end) {
        a.start(team.a[filled], next);
        b.start(team.b[filled], next);
      }
      close_copy_group();
      filled = filled + 1 < kStages ? filled + 1 : 0;
      if (next < first + kAhead) continue;
#pragma nounroll  // Two panels' fragments would not fit in the registers.
      for (int i = 0; i < kShape.panels; ++i) {
        multiply_panels(team.a[filled][i], team.b[filled][i]);
        if (sums_rows) sum_rows(team.a[filled][i]);
      }
    }

    write(job, row, column);
    if (sums_rows) write_row_sums(job, row);
  }

  /// Which of a warp's 8 quads of lines a group of 4 lanes holds. Tensor cores give lane t the columns of
  /// groups 2t and 2t + 1; this order makes them quads t and t + 4, so that neighbours store side by side.
  LANE_INLINE static int group_quad(int lane) { return (lane >> 3 & 3) + (lane & 4); }

  LANE_INLINE static int column_quad(int lane, int half) { return 4 * half + lane % 4; }

  /// Which 32 rows, and which 32 columns, of the tile.
  LANE_INLINE static int row_group(int lane, int down) {
    return lane / kWarpSize / kShape.warps_across * kDown + down;
  }
  LANE_INLINE static int column_group(int lane, int across) {
    return lane / kWarpSize % kShape.warps_across * kAcross + across;
  }

  /// Which 64 rows, and which 64 columns.
  LANE_INLINE static int wave_down(int lane) { return lane / kWaveSize / (kShape.warps_across / 2); }
  LANE_INLINE static int wave_across(int lane) { return lane / kWaveSize % (kShape.warps_across / 2); }

  /// The corner of sums_[down][across][lane][half] in the tile.
  LANE_INLINE static int row_of(int lane, int down, int half) {
    if constexpr (kShape.in_waves)
      return 64 * wave_down(lane) + lane % kWaveSize / 16 * 16 + 8 * down + 4 * half;
    return 32 * row_group(lane, down) + 4 * group_quad(lane);
  }
  LANE_INLINE static int column_of(int lane, int across, int half) {
    if constexpr (kShape.in_waves) return 64 * wave_across(lane) + 4 * (lane % 16);
    return 32 * column_group(lane, across) + 4 * column_quad(lane, half);
  }

  LANE_INLINE void multiply_panels(PanelA& a, PanelB& b) {
    if constexpr (kShape.in_waves) {
      multiply_in_waves(a, b);
    } else if constexpr (P == Precision::fp32) {
      multiply_in_lanes(a, b);
    } else {
      multiply_in_tensor_cores(a, b);
    }
  }

  LANE_INLINE void multiply_in_lanes(PanelA& a, PanelB& b) {
    each_lane<kLanes>([&](int lane) {
      UNROLL for (int depth_quad = 0; depth_quad < kPanelDepth / 4; ++depth_quad) {
        const Block y[2]{b.block(column_group(lane, 0), column_quad(lane, 0), depth_quad),
                         b.block(column_group(lane, 0), column_quad(lane, 1), depth_quad)};
        UNROLL for (int down = 0; down < kDown; ++down) {
          const Block x = a.block(row_group(lane, down), group_quad(lane), depth_quad);
          UNROLL for (int half = 0; half < 2; ++half) multiply_add(sums_[down][0][lane][half], x, y[half]);
        }
      }
    });
  }

  LANE_INLINE static void multiply_add(Block& sums, const Block& x, const Block& y) {
    UNROLL for (int k = 0; k < 4; ++k) {
      UNROLL for (int i = 0; i < 4; ++i) {
        UNROLL for (int j = 0; j < 4; ++j) sums.at[i][j] += x.at[i][k] * y.at[j][k];
      }
    }
  }

  LANE_INLINE void multiply_in_tensor_cores(PanelA& a, PanelB& b) {
    PerLane<Block, kLanes> x, y[kAcross];
    each_lane<kLanes>([&](int lane) {
      UNROLL for (int across = 0; across < kAcross; ++across) y[across][lane] =
          b.block(column_group(lane, across), group_quad(lane), lane % 4);
    });
    UNROLL for (int down = 0; down < kDown; ++down) {
      each_lane<kLanes>(
          [&](int lane) { x[lane] = a.block(row_group(lane, down), group_quad(lane), lane % 4); });
      UNROLL for (int across = 0; across < kAcross; ++across)
          multiply_warps<P>(sums_[down][across], x, y[across]);
    }
  }

  LANE_INLINE void multiply_in_waves(PanelA& a, PanelB& b) {
    PerLane<Block, kLanes> x, y;
    each_lane_of_own_waves<kLanes>([&](int lane) {
      const int second = lane / 8 % 2, depth_quad = lane % kWaveSize / 16;
      x[lane] = a.block(2 * wave_down(lane) + second, lane % 8, depth_quad);
      y[lane] = b.block(2 * wave_across(lane) + second, lane % 8, depth_quad);
    });
    multiply_waves(sums_[0][0], sums_[1][0], x, y);
  }

  /// body(sum, row of the tile) for each sum that a lane keeps.
  template <class Body>
  LANE_INLINE void each_row_sum(const Body& body) {
    each_lane<kLanes>([&](int lane) {
      UNROLL for (int i = 0; i < kOwnRows; ++i) {
        if (i * kLanes + lane < kRows) body(row_sums_[lane][i], i * kLanes + lane);
      }
    });
  }

  LANE_INLINE void sum_rows(PanelA& a) {
    each_row_sum([&](float& total, int row) {
      float sum = 0;
#pragma nounroll  // Unrolled, its addresses would hold registers all through the tile.
      for (int four = 0; four < kPanelDepth / 4; ++four) {
        constexpr int kApart = PanelA::kPairsRuns ? 2 : 1;  // Four such runs share a swizzle.
        const Element* column = &a.element(four / kApart * 4 * kApart + four % kApart, row);
        UNROLL for (Index k = 0; k < 4; ++k) sum += column[k * kApart * kRows];
      }
      total += sum;
    });
  }

  LANE_INLINE void write(const ProductJob& job, int row, int column) {
    // Naming only what this pass can have lets the compiler drop the rest of the epilogue.
    const Output& all = job.output;
    const bool narrow = P == Precision::bf16 && all.narrow;
    const Output output = Pass == ProductPass::forward
                              ? Output{all.c, narrow, false, all.bias, all.relu, all.argmaxes}
                          : Pass == ProductPass::data_gradient
                              ? Output{.c = all.c, .narrow = narrow, .add = all.add, .mask = all.mask}
                              : Output{.c = all.c, .add = all.add};
    const Axis c_rows = job.mapping->c_rows;
    each_lane<kLanes>([&](int lane) {
      UNROLL for (int block = 0; block < kDown * kAcross; ++block) {
        const int down = block / kAcross, across = block % kAcross;
        UNROLL for (int half = 0; half < 2; ++half) {
          write_block(output, *job.mapping, c_rows, sums_[down][across][lane][half],
                      row + row_of(lane, down, half), job.rows,
                      {column + column_of(lane, across, half), job.columns});
        }
      }
    });
  }

  LANE_INLINE void write_row_sums(const ProductJob& job, int first_row) {
    each_row_sum([&](float total, int row) {
      if (first_row + row >= job.rows) return;
      float& sum = job.output.row_sums[first_row + row];
      sum = (job.output.add ? sum : 0) + total;
    });
  }

  PerLane<Block[2], kLanes> sums_[kDown][kAcross] = {};
  PerLane<float[kOwnRows], kLanes> row_sums_ = {};
};

template <Precision P, ProductPass Pass, int Shape>
void multiply_tiles(const Grid& grid, const ProductJob& job) {
  using T = Tile<P, Pass, Shape>;
  // Scalars travel as kernel arguments; a struct would be uploaded at every launch.
  const void *a = job.a, *b = job.b, *mask = job.output.mask;
  void* c = job.output.c;
  const float* bias = job.output.bias;
  float* row_sums = job.output.row_sums;
  Argmax* argmaxes = job.output.argmaxes;
  const Argmax* unpooling = job.argmaxes;
  const Mapping* mapping = job.mapping;
  const bool narrow = job.output.narrow, add = job.output.add, relu = job.output.relu;
  const int rows = job.rows, columns = job.columns, depth = job.depth, pitch = job.chunk_pitch;
  const int chunks = job.chunks, tiles = chunks * ceil_div(rows, T::kRows) * ceil_div(columns, T::kColumns);
  typename T::TeamMemory team;
  // launch_bounds takes no template argument, so the region is written out for each bound. Nothing stands
  // between `teams` and `parallel`, which makes Clang emit an SPMD kernel directly.
  // clang-format off
#define LAUNCH_PROMISING(lanes)                                                                                  \
  if constexpr (T::kPromisedLanes == (lanes)) {                                                                  \
    DIRECTIVE(omp target teams device(grid.device) num_teams(grid.teams(tiles))                                  \
              thread_limit(grid.threads(T::kLanes)) TEAM_MEMORY(team) LAUNCH_BOUNDS(lanes)                       \
              is_device_ptr(a, b, c, bias, argmaxes, mask, row_sums, unpooling, mapping))                        \
    DIRECTIVE(omp parallel)                                                                                      \
    T::compute_all(team, tiles, {a, b, {c, narrow, add, bias, relu, argmaxes, mask, row_sums}, rows, columns,    \
                                 depth, unpooling, mapping, chunks, pitch});                                     \
  }
  LAUNCH_PROMISING(256)
  LAUNCH_PROMISING(384)
  LAUNCH_PROMISING(512)
#undef LAUNCH_PROMISING
  // clang-format on
}

template <Precision P, int Shape = 0>
void multiply_from(const Grid& grid, ProductPass pass, int shape, const ProductJob& job) {
  if constexpr (Shape < std::ssize(kTileShapes)) {
    if (shape != Shape) return multiply_from<P, Shape + 1>(grid, pass, shape, job);
    if constexpr (kTileShapes[Shape].suits(P)) {
      if (pass == ProductPass::forward) multiply_tiles<P, ProductPass::forward, Shape>(grid, job);
      if (pass == ProductPass::data_gradient) multiply_tiles<P, ProductPass::data_gradient, Shape>(grid, job);
      if (pass == ProductPass::weight_gradient)
        multiply_tiles<P, ProductPass::weight_gradient, Shape>(grid, job);
    }
  }
}

template <Precision P>
void multiply(const Grid& grid, ProductPass pass, int shape, const ProductJob& job) {
  multiply_from<P>(grid, pass, shape, job);
}

}  // namespace pragmanet::gpu
