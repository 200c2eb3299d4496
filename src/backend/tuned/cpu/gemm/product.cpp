#include "backend/tuned/cpu/gemm/product.hpp"

#include <algorithm>
#include <utility>

#include "backend/tuned/cpu/sweeps.hpp"

namespace pragmanet::cpu {
namespace {

constexpr Index kGroupRows = 4 * kStripRows;
constexpr Index kPieceColumns = 128;  // With the depth block, this much of b fits in the L2 cache.
constexpr Index kPieceRows = 528;     // Each piece packs b for itself, which this many rows repay.
constexpr Index kMostChunkedPieces = 64;
constexpr Index kFewPieces = 4;  // With fewer, the sum is cut into chunks as well.
constexpr Index kShortestChunk = 512;
constexpr Index kLongSum = 8192;  // Its chunks cost next to nothing, and keep a in the cache.

Range part_in_fours(Range range, Index which, Index parts) {
  const Range fours = Range{0, ceil_div(range.size(), 4)}.part(which, parts);
  return {range.begin + 4 * fours.begin, std::min(range.begin + 4 * fours.end, range.end)};
}

/// The chunks follow from the sizes alone, since they set the order of a sum. Rows, and then columns, are cut
/// finer where threads would otherwise idle.
struct Cut {
  Cut(Index rows, Index columns, Index depth, Index tile_width, bool is_packed) {
    const Index wide_blocks = ceil_div(columns, kPieceColumns), tall_blocks = ceil_div(rows, kPieceRows),
                blocks = tall_blocks * wide_blocks;
    const bool long_sum = depth >= kLongSum,
               enough = is_packed || blocks >= (long_sum ? kMostChunkedPieces : kFewPieces);
    chunks = enough ? 1
                    : std::clamp<Index>(depth / kShortestChunk / (long_sum ? 2 : 1), 1,
                                        kMostChunkedPieces / blocks);
    const Index wanted = ceil_div(pieces_for_threads() * (is_packed ? 2 : 1), chunks);
    piece_rows = round_up(ceil_div(rows, std::max(tall_blocks, ceil_div(wanted, wide_blocks))), kStripRows);
    if (!is_packed) piece_rows = std::max(piece_rows, kGroupRows);
    row_blocks = ceil_div(rows, piece_rows);
    piece_columns =
        std::min(kPieceColumns, round_up(ceil_div(columns, ceil_div(wanted, row_blocks)), tile_width));
    column_blocks = ceil_div(columns, piece_columns);
  }

  Index chunks, piece_rows, row_blocks, piece_columns, column_blocks;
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

Walk walk_of(const Offsets& depth) {
  for (Index k = 0; k < std::ssize(depth) / 4 * 4; ++k) {
    if (depth[k] != depth[k / 4 * 4] + k % 4) return Walk::any;
  }
  return Walk::adjacent;
}

Product::Product(const Tiles& tiles, Mapping mapping, ReadA read_a, Arena workspace)
    : tiles_(tiles),
      mapping_(std::move(mapping)),
      pack_a_(read_a == ReadA::packed),
      walk_(pack_a_ ? Walk::strips : walk_of(mapping_.a_depth)) {
  if (pack_a_) {
    packed_rows_ = offsets({{kGroupRows / kStripRows, kStripRows * tiles.depth_block}, {kStripRows, 1}});
    packed_depth_ = offsets({{tiles.depth_block, kStripRows}});
  }
  packed_a_ = PerThread<float>(workspace, pack_a_ ? kGroupRows * tiles.depth_block : 0);
  packed_b_ = PerThread<float>(workspace, tiles.depth_block * kPieceColumns);
  // Whatever the job's size, chunks come only with few pieces, and those are small.
  const Index partial_rows =
      std::min(std::min(kMostChunkedPieces, depth() / kShortestChunk) * std::ssize(mapping_.a_rows),
               kMostChunkedPieces / ceil_div(columns(), kPieceColumns) * kPieceRows);
  partial_rows_ = offsets({{partial_rows, columns()}});
  partial_sums_ = workspace.reserve<float>(partial_rows * columns());
  workspace_bytes_ = workspace.bytes();
}

void Product::pack_b(const float* b, float* packed) const {
  const MappedMatrix whole{b, mapping_.b_depth.data(), mapping_.b_columns.data()};
  for_each_piece(ceil_div(columns(), tiles_.width), [&](Index panel, int) {
    const Range own = Range{0, columns()}.block(panel, tiles_.width);
    pack_panels(whole.from(0, own.begin), depth(), own.size(),
                {packed + own.begin * depth(), tiles_.width, depth()});
  });
}

/// A block of b stays in the second-level cache while groups of a's rows pass it.
void Product::run_piece(const Job& job, const Piece& piece, float* a_scratch, float* b_scratch) const {
  const MappedMatrix a{job.a, mapping_.a_rows.data(), mapping_.a_depth.data()};
  const MappedMatrix b{job.b, mapping_.b_depth.data(), mapping_.b_columns.data()};
  const auto& [rows, columns, depth, c, c_rows, epilogue] = piece;
  const Index blocks = std::max<Index>(ceil_div(depth.size(), tiles_.depth_block), 1),
              groups = ceil_div(rows.size(), kGroupRows), width = tiles_.width;
  for (Index i = 0; i < blocks; ++i) {
    const bool last = i == blocks - 1;
    const Range k = part_in_fours(depth, i, blocks);
    PanelMatrix panels{b_scratch, width, width * k.size()};
    if (job.packed_b) {
      panels = {job.packed_b + columns.begin * this->depth() + k.begin * width, width, width * this->depth()};
    } else {
      pack_panels(b.from(k.begin, columns.begin), k.size(), columns.size(), {b_scratch, width, k.size()});
    }
    for (Index g = 0; g < groups; ++g) {
      const Range group = rows.block(g, kGroupRows);
      MappedMatrix own = a.from(group.begin, k.begin);
      if (pack_a_) {
        pack_panels(own.transposed(), k.size(), group.size(), {a_scratch, kStripRows, tiles_.depth_block});
        own = {a_scratch, packed_rows_.data(), packed_depth_.data()};
      }
      tiles_.multiply({
          .a = own,
          .b = panels,
          .c = c + columns.begin,
          .c_rows = c_rows + group.begin,
          .rows = group.size(),
          .columns = columns.size(),
          .depth = k.size(),
          .epilogue = {.add = i > 0 || epilogue.add,
                       .bias = last && epilogue.bias ? epilogue.bias + columns.begin : nullptr,
                       .relu = last && epilogue.relu,
                       .slope = epilogue.slope},
          .walk = walk_,
      });
    }
  }
}

void Product::run(const Job& job, std::byte* workspace) const {
  const Cut cut(job.rows, columns(), job.depth, tiles_.width, job.packed_b != nullptr);
  const bool chunked = cut.chunks > 1;
  float* partial_sums = array_at<float>(workspace, partial_sums_);
  for_each_piece(cut.chunks * cut.row_blocks * cut.column_blocks, [&](Index piece, int thread) {
    const Index chunk = piece / (cut.row_blocks * cut.column_blocks);
    run_piece(job,
              {.rows = Range{0, job.rows}.block(piece / cut.column_blocks % cut.row_blocks, cut.piece_rows),
               .columns = Range{0, columns()}.block(piece % cut.column_blocks, cut.piece_columns),
               .depth = part_in_fours({0, job.depth}, chunk, cut.chunks),
               .c = chunked ? partial_sums : job.c,
               .c_rows = chunked ? &partial_rows_[chunk * job.rows] : mapping_.c_rows.data(),
               .epilogue = chunked ? Epilogue{} : job.epilogue},
              packed_a_.of(thread, workspace), packed_b_.of(thread, workspace));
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
