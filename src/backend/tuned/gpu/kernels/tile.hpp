// The tile under every matrix product on a GPU. docs/gpu.md walks through it.
#pragma once

#include "backend/tuned/gpu/kernels/epilogue.hpp"
#include "backend/tuned/gpu/kernels/panel.hpp"

namespace pragmanet::gpu {

/// A warp's lanes are 8 down by 4 across, and each owns 4 rows by twice 4 columns of every 32 x 32 that the
/// warp computes. That is so with and without tensor cores, and one epilogue serves both.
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
    return P == Precision::fp32 || kLanes == 256 || kShape.is_wide() || Pass == ProductPass::weight_gradient
               ? 256
               : 384;
  }();

  using PanelA = Panel<kRows, Pass != ProductPass::weight_gradient>;
  using PanelB = Panel<kColumns, Pass == ProductPass::forward>;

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
      own.output.c += chunk_start;
      if (Pass == ProductPass::weight_gradient) own.output.row_sums += chunk_start;
      Tile().compute(team.get(), own, tile / across % down * kRows, tile % across * kColumns, first,
                     lesser(first + chunk_depth, job.depth));
    });
  }

 private:
  static constexpr int kDown = kShape.blocks_down, kAcross = kShape.blocks_across;
  static constexpr int kOwnRows = (kRows + kLanes - 1) / kLanes;  // Whose sums a lane keeps.

  /// The tile whose corner is (row, column), over the depths from `first` to `end`.
  LANE_INLINE void compute(Stages& team, const ProductJob& job, int row, int column, int first, int end) {
    constexpr int kStageDepth = kShape.panels * kPanelDepth, kAhead = (kStages - 1) * kStageDepth;
    const Mapping& mapping = *job.mapping;
    PanelLoader<PanelA, kLanes, kShape.panels, kShape.is_wide()> a(job.a, mapping, mapping.a, row, job.rows,
                                                                   end);
    PanelLoader<PanelB, kLanes, kShape.panels, kShape.is_wide()> b(job.b, mapping, mapping.b, column,
                                                                   job.columns, end);
    const bool sums_rows = Pass == ProductPass::weight_gradient && column == 0;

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

  LANE_INLINE void multiply_panels(PanelA& a, PanelB& b) {
    if constexpr (P == Precision::fp32) {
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
      for (int first = 0; first < kPanelDepth; first += 4) {
        const float* column = &a.element(first, row);  // Four runs share a swizzle.
        UNROLL for (Index k = 0; k < 4; ++k) sum += column[k * kRows];
      }
      total += sum;
    });
  }

  LANE_INLINE void write(const ProductJob& job, int row, int column) {
    // Naming only what this pass can have lets the compiler drop the rest of the epilogue.
    const Output& all = job.output;
    const Output output = Pass == ProductPass::forward
                              ? Output{all.c, false, all.bias, all.relu, all.argmaxes}
                              : Output{all.c, all.add};
    const Axis c_rows = job.mapping->c_rows;
    each_lane<kLanes>([&](int lane) {
      UNROLL for (int block = 0; block < kDown * kAcross; ++block) {
        const int down = block / kAcross, across = block % kAcross;
        UNROLL for (int half = 0; half < 2; ++half) {
          write_block(output, *job.mapping, c_rows, sums_[down][across][lane][half],
                      row + 32 * row_group(lane, down) + 4 * group_quad(lane), job.rows,
                      {column + 32 * column_group(lane, across) + 4 * column_quad(lane, half), job.columns});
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
  const float *a = job.a, *b = job.b, *bias = job.output.bias;
  float *c = job.output.c, *row_sums = job.output.row_sums;
  Argmax* argmaxes = job.output.argmaxes;
  const Mapping* mapping = job.mapping;
  const bool add = job.output.add, relu = job.output.relu;
  const int rows = job.rows, columns = job.columns, depth = job.depth, pitch = job.chunk_pitch;
  const int chunks = job.chunks, tiles = chunks * ceil_div(rows, T::kRows) * ceil_div(columns, T::kColumns);
  typename T::TeamMemory team;
  // launch_bounds takes no template argument, so the region is written out for each bound. Nothing stands
  // between `teams` and `parallel`, which makes Clang emit an SPMD kernel directly.
  // clang-format off
#define LAUNCH_PROMISING(lanes)                                                                                  \
  if constexpr (T::kPromisedLanes == (lanes)) {                                                                  \
    DIRECTIVE(omp target teams device(grid.device) num_teams(grid.teams(tiles))                                  \
              thread_limit(grid.threads(T::kLanes)) is_device_ptr(a, b, bias, c, row_sums, argmaxes, mapping)     \
              TEAM_MEMORY(team) LAUNCH_BOUNDS(lanes))                                                             \
    DIRECTIVE(omp parallel)                                                                                      \
    T::compute_all(team, tiles, {a, b, {c, add, bias, relu, argmaxes, row_sums}, rows, columns, depth, mapping,   \
                                 chunks, pitch});                                                                \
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
