#include "backend/tuned/cpu/product.hpp"

#include <algorithm>
#include <utility>

#include "backend/tuned/cpu/pack.hpp"
#include "backend/tuned/cpu/sweeps.hpp"

namespace pragmanet::cpu {
namespace {

constexpr Index kStripRows = 2 * kTileRows;  // Of packed a: a multiple of the tile's and of packing's 4.
constexpr Index kStripDepth = 120;       // No power of two, or neighbouring strips would share cache sets.
constexpr Index kPieceColumns = 128;     // With the depth block, this much of b fits in the L2 cache.
constexpr Index kFewestPieceRows = 264;  // Each piece packs b for itself, which this many rows repay.
constexpr Index kWantedPieces = 64;
constexpr Index kFewPieces = 8;  // With fewer, the sum is cut into chunks as well.
constexpr Index kShortestChunk = 512;
constexpr Index kLongSum = 8192;  // Its chunks cost next to nothing, and keep a in the cache.

/// How a product is cut into pieces, from its sizes alone.
struct Cut {
  Cut(Index rows, Index columns, Index depth) : column_blocks(ceil_div(columns, kPieceColumns)) {
    const Index most_row_blocks = ceil_div(kWantedPieces, column_blocks);
    piece_rows =
        round_up(ceil_div(rows, std::min(ceil_div(rows, kFewestPieceRows), most_row_blocks)), kStripRows);
    row_blocks = ceil_div(rows, piece_rows);
    const Index blocks = row_blocks * column_blocks;
    const bool enough = blocks >= (depth >= kLongSum ? kWantedPieces : kFewPieces);
    chunks = enough ? 1 : std::clamp<Index>(depth / kShortestChunk, 1, kWantedPieces / blocks);
  }

  Index column_blocks, piece_rows, row_blocks, chunks;
};

}  // namespace

Offsets offsets(std::initializer_list<Loop> nest) {
  Offsets visited{0};
  for (const Loop& loop : nest) {
    Offsets inner;
    inner.reserve(visited.size() * loop.count);
    for (const Index outer : visited) {
      for (Index i = 0; i < loop.count; ++i) inner.push_back(outer + i * loop.stride);
    }
    visited = std::move(inner);
  }
  return visited;
}

Offsets combined(std::initializer_list<Offsets> nest) {
  Offsets visited{0};
  for (const Offsets& loop : nest) {
    for (const Index outer : std::exchange(visited, {})) {
      for (const Index offset : loop) visited.push_back(outer + offset);
    }
  }
  return visited;
}

Product::Product(const Tiles& tiles, Mapping mapping, ReadA read_a, Arena workspace, bool keeps_b)
    : tiles_(tiles), mapping_(std::move(mapping)), pack_a_(read_a == ReadA::packed), keeps_b_(keeps_b) {
  const Index rows = std::ssize(mapping_.a_rows), depth = std::ssize(mapping_.a_depth);
  if (pack_a_) {
    const Index strips = ceil_div(rows, kStripRows), strip = kStripRows * std::min(depth, kStripDepth);
    const Index layers = ceil_div(depth, kStripDepth);
    packed_rows_ = offsets({{strips, strip}, {kStripRows, 1}});
    packed_depth_ = offsets({{layers, strips * strip}, {kStripDepth, kStripRows}});
    packed_a_ = workspace.reserve<float>(layers * strips * strip);
  }
  // Whatever the job's size, chunks come only with few pieces, and those are small.
  const Index partial_rows = std::min(std::min(kWantedPieces, depth / kShortestChunk) * rows,
                                      kWantedPieces / ceil_div(columns(), kPieceColumns) * kFewestPieceRows);
  partial_rows_ = offsets({{partial_rows, columns()}});
  partial_sums_ = workspace.reserve<float>(partial_rows * columns());
  packed_b_ = PerThread<float>(workspace, tiles.depth_block * kPieceColumns);
  if (keeps_b) kept_b_ = workspace.reserve<float>(round_up(columns(), kPieceColumns) * depth);
  workspace_bytes_ = workspace.bytes();
}

MappedMatrix Product::read_a(const Job& job, std::byte* workspace) const {
  const MappedMatrix a{job.a, mapping_.a_rows.data(), mapping_.a_depth.data()};
  if (!pack_a_) return a;
  float* packed = array_at<float>(workspace, packed_a_);
  const Index row_blocks = ceil_div(job.rows, kFewestPieceRows);
  for_each_piece(ceil_div(job.depth, kStripDepth) * row_blocks, [&](Index piece, int) {
    const Range rows = Range{0, job.rows}.block(piece % row_blocks, kFewestPieceRows);
    const Range k = Range{0, job.depth}.block(piece / row_blocks, kStripDepth);
    pack_panels(a.from(rows.begin, k.begin).transposed(), k.size(), rows.size(),
                {packed + packed_rows_[rows.begin] + packed_depth_[k.begin], kStripRows,
                 std::min(std::ssize(mapping_.a_depth), kStripDepth)});
  });
  return {packed, packed_rows_.data(), packed_depth_.data()};
}

void Product::run(const Job& job, std::byte* workspace) const {
  const MappedMatrix a = read_a(job, workspace);
  const MappedMatrix b{job.b, mapping_.b_depth.data(), mapping_.b_columns.data()};
  const Cut cut(job.rows, columns(), job.depth);
  const bool chunked = cut.chunks > 1;
  const bool keeps_b =
      keeps_b_ && cut.row_blocks == 1;  // Otherwise pieces would share panels, and repay their own.
  float* partial_sums = array_at<float>(workspace, partial_sums_);

  for_each_piece(cut.chunks * cut.row_blocks * cut.column_blocks, [&](Index piece, int thread) {
    const Index chunk = piece / (cut.row_blocks * cut.column_blocks);
    const Range rows = Range{0, job.rows}.block(piece / cut.column_blocks % cut.row_blocks, cut.piece_rows);
    const Range columns = Range{0, this->columns()}.block(piece % cut.column_blocks, kPieceColumns);
    const Range depth = Range{0, job.depth}.part(chunk, cut.chunks);
    const Epilogue epilogue = chunked ? Epilogue{} : job.epilogue;

    const Index blocks = std::max<Index>(ceil_div(depth.size(), tiles_.depth_block), 1);
    for (Index i = 0; i < blocks; ++i) {
      const Range k = depth.part(i, blocks);
      const bool last = i == blocks - 1;
      float* panels =
          keeps_b ? array_at<float>(workspace, kept_b_) + columns.begin * job.depth + k.begin * kPieceColumns
                  : packed_b_.of(thread, workspace);
      if (!keeps_b || !job.repeats)
        pack_panels(b.from(k.begin, columns.begin), k.size(), columns.size(),
                    {panels, tiles_.width, k.size()});
      tiles_.multiply({
          .a = a.from(rows.begin, k.begin),
          .b = panels,
          .c = (chunked ? partial_sums : job.c) + columns.begin,
          .c_rows = (chunked ? &partial_rows_[chunk * job.rows] : mapping_.c_rows.data()) + rows.begin,
          .rows = rows.size(),
          .columns = columns.size(),
          .depth = k.size(),
          .epilogue = {.add = i > 0 || epilogue.add,
                       .bias = last && epilogue.bias ? epilogue.bias + columns.begin : nullptr,
                       .relu = last && epilogue.relu,
                       .slope = epilogue.slope},
      });
    }
  });
  if (!chunked) return;

  const Index width = columns();
  for_each_range(job.rows, cut.chunks * width, [&](Range rows) {
    for (Index row = rows.begin; row < rows.end; ++row) {
      add_chunks(partial_sums + row * width, cut.chunks, job.rows * width, width, job.epilogue,
                 job.c + mapping_.c_rows[row]);
    }
  });
}

}  // namespace pragmanet::cpu
