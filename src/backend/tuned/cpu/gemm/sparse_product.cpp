#include "backend/tuned/cpu/gemm/sparse_product.hpp"

#include <algorithm>
#include <atomic>

#include "backend/tuned/cpu/gemm/ahead.hpp"
#include "backend/tuned/cpu/sweeps.hpp"

namespace pragmanet::cpu {
namespace {

constexpr Index kListDepth = 64;
constexpr Index kMostGroupRows = 256;                      // Their sums stay in the second-level cache.
constexpr Index kShortestSide = 48, kFewestColumns = 256;  // To repay packing b, and listing a.
constexpr Index kMostListed = 8 << 20;
constexpr Index kSampleSide = 32;

/// Each group packs b for itself.
Index rows_in_group(const Mapping& mapping, Index width) {
  constexpr double kRowsForB = 12;
  const Index rows = std::ssize(mapping.a_rows), panels = ceil_div(std::ssize(mapping.b_columns), width);
  const auto time = [&](Index groups) {
    return time_for(groups * panels, ceil_div(rows, groups) + kRowsForB);
  };
  Index best = ceil_div(rows, kMostGroupRows);
  for (Index groups = best + 1; groups <= rows / (kShortestSide / 2); ++groups) {
    if (time(groups) < time(best)) best = groups;
  }
  return ceil_div(rows, best);
}

}  // namespace

bool SparseProduct::suits(const Mapping& mapping) {
  const Index rows = std::ssize(mapping.a_rows), depth = std::ssize(mapping.a_depth);
  return std::min(rows, depth) >= kShortestSide && std::ssize(mapping.b_columns) >= kFewestColumns &&
         rows * depth <= kMostListed;
}

SparseProduct::SparseProduct(const Tiles& tiles, Mapping mapping)
    : tiles_(tiles),
      mapping_(std::move(mapping)),
      group_rows_(rows_in_group(mapping_, tiles.sparse_width)),
      blocks_(ceil_div(std::ssize(mapping_.a_depth), kListDepth)),
      places_(offsets({{std::ssize(mapping_.b_columns), 1}})),
      sum_rows_(offsets({{group_rows_ + 1, tiles.sparse_width}})) {
  const Index count = ceil_div(std::ssize(mapping_.a_rows), group_rows_) * blocks_;
  entries_ = workspace_.reserve<SparseEntry>(count * (group_rows_ + 1) * kListDepth);
  starts_ = workspace_.reserve<std::int32_t>(count * (group_rows_ + 2));
  panel_ = PerThread<float>(workspace_, kListDepth * std::max(tiles.sparse_width, group_rows_));
  sums_ = PerThread<float>(workspace_, (group_rows_ + 1) * tiles.sparse_width);
}

bool SparseProduct::gains_on(const Product::Job& job) const {
  if (std::min(job.rows, job.depth) < kShortestSide) return false;
  std::atomic<Index> non_zeros = 0;
  for_each_piece(kSampleSide, [&](Index i, int) {
    const float* row = job.a + mapping_.a_rows[i * job.rows / kSampleSide];
    Index own = 0;
    for (Index k = 0; k < kSampleSide; ++k)
      own += row[mapping_.a_depth[(k * job.depth / kSampleSide + i * 37) % job.depth]] != 0 ? 1 : 0;
    non_zeros += own;
  });
  // Each multiplication here costs a load, which the widest vectors can afford least.
  return non_zeros <= (tiles_.lanes > 8 ? 0.5 : 0.62) * kSampleSide * kSampleSide;
}

Range SparseProduct::rows_of(const Product::Job& job, Index group) const {
  return Range{0, job.rows}.part(group, ceil_div(job.rows, group_rows_));
}

SparseProduct::Lists SparseProduct::lists(Index group, Index block, std::byte* workspace) const {
  const Index number = group * blocks_ + block;
  return {array_at<SparseEntry>(workspace, entries_) + number * (group_rows_ + 1) * kListDepth,
          array_at<std::int32_t>(workspace, starts_) + number * (group_rows_ + 2)};
}

/// One more list takes every row of b times zero. Its sums are NaN where b isn't finite, and go into all the
/// others, so that a diverged weight shows even if only zeros meet it.
Index SparseProduct::list(const Product::Job& job, Index group, Index block, float* scratch,
                          std::byte* workspace) const {
  const Range rows = rows_of(job, group), k = Range{0, job.depth}.block(block, kListDepth);
  const Index width = round_up(k.size(), 4);
  const auto [entries, starts] = lists(group, block, workspace);
  pack_panels({job.a, &mapping_.a_rows[rows.begin], &mapping_.a_depth[k.begin]}, rows.size(), k.size(),
              {scratch, width, rows.size()});
  tiles_.compact({scratch, nullptr, rows.size(), width, entries, rows.size() * width, starts});
  std::int32_t end = starts[rows.size()];
  for (std::int32_t i = 0; i < k.size(); ++i) entries[end++] = {i, 0};
  starts[rows.size() + 1] = end;
  return starts[rows.size()];
}

void SparseProduct::run_piece(const Product::Job& job, Index group, Range columns, int thread,
                              std::byte* workspace) const {
  const MappedMatrix b{job.b, mapping_.b_depth.data(), mapping_.b_columns.data()},
      c{job.c, mapping_.c_rows.data(), places_.data()};
  const Range rows = rows_of(job, group), depth{0, job.depth};
  const Index width = tiles_.sparse_width, blocks = ceil_div(job.depth, kListDepth);
  float *panel = panel_.of(thread, workspace), *sums = sums_.of(thread, workspace),
        *witness = sums + rows.size() * width;
  std::fill(sums, witness + width, 0.0F);
  if (job.epilogue.bias) std::copy_n(job.epilogue.bias + columns.begin, columns.size(), witness);
  for (Index block = 0; block < blocks; ++block) {
    const Range k = depth.block(block, kListDepth);
    const auto [entries, starts] = lists(group, block, workspace);
    pack_panels(b.from(k.begin, columns.begin), k.size(), columns.size(), {panel, width, k.size()});
    tiles_.multiply_sparse({.entries = entries,
                            .begin = starts,
                            .end = starts + 1,
                            .b = panel,
                            .b_stride = width,
                            .c = sums,
                            .c_rows = sum_rows_.data(),
                            .rows = rows.size() + 1,
                            .columns = columns.size(),
                            .ahead = block + 1 < blocks
                                         ? ahead_of(b, depth.block(block + 1, kListDepth), columns)
                                         : ahead_of(c, rows, columns)});
  }
  Epilogue epilogue = job.epilogue;
  epilogue.bias = witness;
  for (Index row = 0; row < rows.size(); ++row)
    tiles_.add_chunks(sums + row * width, 1, 0, columns.size(), epilogue,
                      job.c + c.rows[rows.begin + row] + columns.begin);
}

double SparseProduct::run(const Product::Job& job, std::byte* workspace) const {
  const Index groups = ceil_div(job.rows, group_rows_), blocks = ceil_div(job.depth, kListDepth);
  std::atomic<Index> listed = 0;
  for_each_piece(groups * blocks, [&](Index piece, int thread) {
    listed += list(job, piece / blocks, piece % blocks, panel_.of(thread, workspace), workspace);
  });
  const Range columns{0, std::ssize(places_)};
  for_each_piece(groups * ceil_div(columns.size(), tiles_.sparse_width), [&](Index piece, int thread) {
    run_piece(job, piece % groups, columns.block(piece / groups, tiles_.sparse_width), thread, workspace);
  });
  return 1.0 * listed / job.rows / job.depth;
}

}  // namespace pragmanet::cpu
