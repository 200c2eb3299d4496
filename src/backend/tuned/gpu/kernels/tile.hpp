// The tile under every matrix product on a GPU. docs/gpu.md walks through it.
#pragma once

#include <utility>

#include "backend/tuned/gpu/kernels/epilogue.hpp"
#include "backend/tuned/gpu/kernels/panel.hpp"

namespace pragmanet::gpu {

/// Panels in team memory: one is multiplied while the others are filled. For the largest tile they take all
/// the 48 KiB that a team can have.
inline constexpr int kStages = 3;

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
    if (kShape.warp_blocks == 1) return P == Precision::fp32 ? 384 : 512;
    return P == Precision::fp32 || kLanes == 256 || Pass == ProductPass::weight_gradient ? 256 : 384;
  }();

  using PanelA = Panel<kRows, Pass != ProductPass::weight_gradient>;
  using PanelB = Panel<kColumns, Pass == ProductPass::forward>;

  struct TeamMemory {
    PanelA a[kStages];
    PanelB b[kStages];
  };

  /// Called by every thread of every team.
  LANE_INLINE static void compute_all(TeamMemory& team, int tiles, const ProductJob& job) {
    const auto pieces = [](int total, int each) { return (total + each - 1) / each; };
    const int down = pieces(job.rows, kRows), across = pieces(job.columns, kColumns);
    const int panels = pieces(job.depth, kPanelDepth), chunk_panels = pieces(panels, job.chunks);
    each_tile<kLanes>(tiles, [&](int tile) {
      const int chunk = tile / (down * across), first = chunk * chunk_panels;
      ProductJob own = job;
      const int chunk_start = chunk * job.chunk_pitch;
      own.output.c += chunk_start;
      if (Pass == ProductPass::weight_gradient) own.output.row_sums += chunk_start;
      Tile().compute(team, own, tile / across % down * kRows, tile % across * kColumns, first,
                     std::min(chunk_panels, panels - first));
    });
  }

 private:
  static constexpr int kBlocks = kShape.warp_blocks;

  /// The tile whose corner is (row, column), over some panels' depth.
  LANE_INLINE void compute(TeamMemory& team, const ProductJob& job, int row, int column, int first_panel,
                           int panels) {
    constexpr int kAhead = kStages - 1;
    const Mapping& mapping = *job.mapping;
    PanelLoader<PanelA, kLanes> a(job.a, mapping, mapping.a, row, job.rows);
    PanelLoader<PanelB, kLanes> b(job.b, mapping, mapping.b, column, job.columns);
    const bool sums_rows = Pass == ProductPass::weight_gradient && column == 0;

#pragma nounroll
    for (int panel = -kAhead, filled = 0; panel < panels; ++panel) {
      finish_copies_but<kAhead - 1>();
      // After this, the next stage to multiply is complete, and nobody still reads the next to fill.
#pragma omp barrier
      if (panel + kAhead < panels) {
        const int first = (first_panel + panel + kAhead) * kPanelDepth;
        a.start(team.a[filled], first, job.depth);
        b.start(team.b[filled], first, job.depth);
      }
      close_copy_group();
      filled = filled + 1 < kStages ? filled + 1 : 0;
      if (panel < 0) continue;
      multiply_panels(team.a[filled], team.b[filled]);
      if (sums_rows) sum_rows(team.a[filled]);
    }

    write(job, row, column);
    if (sums_rows) write_row_sums(job, row);
  }

  /// Which of a warp's 8 quads of lines a group of 4 lanes holds. Tensor cores give lane t the columns of
  /// groups 2t and 2t + 1; this order makes them quads t and t + 4, so that neighbours store side by side.
  LANE_INLINE static int group_quad(int lane) { return (lane >> 3 & 3) + (lane & 4); }

  LANE_INLINE static int column_quad(int lane, int half) { return 4 * half + lane % 4; }

  /// Which 32 rows, and which 32 columns, of the tile.
  LANE_INLINE static int row_group(int lane, int block) {
    return lane / kWarpSize / kShape.warps_across * kBlocks + block;
  }
  LANE_INLINE static int column_group(int lane) { return lane / kWarpSize % kShape.warps_across; }

  LANE_INLINE void multiply_panels(PanelA& a, PanelB& b)
    requires(P == Precision::fp32)
  {
    each_lane<kLanes>([&](int lane) {
      UNROLL for (int depth_quad = 0; depth_quad < kPanelDepth / 4; ++depth_quad) {
        const Block y[2]{b.block(column_group(lane), column_quad(lane, 0), depth_quad),
                         b.block(column_group(lane), column_quad(lane, 1), depth_quad)};
        UNROLL for (int block = 0; block < kBlocks; ++block) {
          const Block x = a.block(row_group(lane, block), group_quad(lane), depth_quad);
          UNROLL for (int half = 0; half < 2; ++half) multiply_add(sums_[block][lane][half], x, y[half]);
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

  LANE_INLINE void multiply_panels(PanelA& a, PanelB& b)
    requires(P != Precision::fp32)
  {
    PerLane<Block, kLanes> x, y;
    each_lane<kLanes>([&](int lane) { y[lane] = b.block(column_group(lane), group_quad(lane), lane % 4); });
    UNROLL for (int block = 0; block < kBlocks; ++block) {
      each_lane<kLanes>(
          [&](int lane) { x[lane] = a.block(row_group(lane, block), group_quad(lane), lane % 4); });
      multiply_warps<P>(sums_[block], x, y);
    }
  }

  LANE_INLINE void sum_rows(PanelA& a) {
    each_lane<kLanes>([&](int lane) {
      if (lane >= kRows) return;
      float sum = 0;
#pragma nounroll  // Unrolled, its addresses would hold registers all through the tile.
      for (int first = 0; first < kPanelDepth; first += 4) {
        const float* column = &a.element(first, lane);  // Four runs share a swizzle.
        UNROLL for (Index k = 0; k < 4; ++k) sum += column[k * kRows];
      }
      row_sums_[lane] += sum;
    });
  }

  LANE_INLINE void write(const ProductJob& job, int row, int column) {
    // Naming only what this pass can have lets the compiler drop the rest of the epilogue.
    const Output& all = job.output;
    const Output output = Pass == ProductPass::forward ? Output{all.c, false, all.bias, all.relu, all.winners}
                                                       : Output{all.c, all.add};
    const Axis c_rows = job.mapping->c_rows;
    each_lane<kLanes>([&](int lane) {
      UNROLL for (int block = 0; block < kBlocks; ++block) {
        UNROLL for (int half = 0; half < 2; ++half) {
          write_block(output, *job.mapping, c_rows, sums_[block][lane][half],
                      row + 32 * row_group(lane, block) + 4 * group_quad(lane), job.rows,
                      {column + 32 * column_group(lane) + 4 * column_quad(lane, half), job.columns});
        }
      }
    });
  }

  LANE_INLINE void write_row_sums(const ProductJob& job, int row) {
    each_lane<kLanes>([&](int lane) {
      if (lane >= kRows || row + lane >= job.rows) return;
      float& sum = job.output.row_sums[row + lane];
      sum = (job.output.add ? sum : 0) + row_sums_[lane];
    });
  }

  PerLane<Block[2], kLanes> sums_[kBlocks] = {};
  PerLane<float, kLanes> row_sums_ = {};
};

template <Precision P, ProductPass Pass, int Shape>
void multiply_tiles(const Grid& grid, const ProductJob& job) {
  using T = Tile<P, Pass, Shape>;
  // Scalars travel as kernel arguments; a struct would be uploaded at every launch.
  const float *a = job.a, *b = job.b, *bias = job.output.bias;
  float *c = job.output.c, *row_sums = job.output.row_sums;
  Winner* winners = job.output.winners;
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
              thread_limit(grid.threads(T::kLanes)) is_device_ptr(a, b, bias, c, row_sums, winners, mapping)     \
              TEAM_MEMORY(team) ompx_attribute(__attribute__((launch_bounds(lanes)))))                           \
    DIRECTIVE(omp parallel)                                                                                      \
    T::compute_all(team, tiles, {a, b, {c, add, bias, relu, winners, row_sums}, rows, columns, depth, mapping,   \
                                 chunks, pitch});                                                                \
  }
  LAUNCH_PROMISING(256)
  LAUNCH_PROMISING(384)
  LAUNCH_PROMISING(512)
#undef LAUNCH_PROMISING
  // clang-format on
}

template <Precision P>
void multiply(const Grid& grid, ProductPass pass, int shape, const ProductJob& job) {
  using Launch = void (*)(const Grid&, const ProductJob&);
  static constexpr auto kLaunches = []<int... Shapes>(std::integer_sequence<int, Shapes...>) {
    return std::array{std::array<Launch, 3>{multiply_tiles<P, ProductPass::forward, Shapes>,
                                            multiply_tiles<P, ProductPass::data_gradient, Shapes>,
                                            multiply_tiles<P, ProductPass::weight_gradient, Shapes>}...};
  }(std::make_integer_sequence<int, kTileShapes.size()>());
  kLaunches[shape][static_cast<int>(pass)](grid, job);
}

}  // namespace pragmanet::gpu
