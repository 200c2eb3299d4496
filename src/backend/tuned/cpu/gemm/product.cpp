#include "backend/tuned/cpu/gemm/product.hpp"

#include <algorithm>
#include <utility>

#include "backend/tuned/cpu/gemm/ahead.hpp"
#include "backend/tuned/cpu/sweeps.hpp"

namespace pragmanet::cpu {
namespace {

constexpr Index kPieceRows = 528;  // Each piece packs b for itself, which this many rows repay.
constexpr Index kMostPieceRows = 3 * kPieceRows;
constexpr Index kFewRows = 200;  // They stay in the cache, and a packed b streams past a panel at a time.
constexpr Index kCachedOperand = 128 << 10;  // Floats.
constexpr Index kChunkedColumns = 128;
constexpr Index kFewBlocks = 4;  // With fewer, a short sum is cut into chunks as well.
constexpr Index kShortestChunk = 512;
constexpr Index kLongSum = 8192;  // Its chunks cost next to nothing, and keep a in the cache.

/// They follow from the sizes alone, since they set the order of a sum.
Index chunks_for(Index rows, Index columns, Index depth) {
  constexpr Index kMostPieces = 384;
  const Index blocks = ceil_div(rows, kPieceRows) * ceil_div(columns, kChunkedColumns);
  if (depth >= kLongSum) return chunks_within(std::min(depth / kShortestChunk / 2, kMostPieces / blocks));
  return blocks >= kFewBlocks ? 1 : chunks_within(depth / kShortestChunk);
}

Range part_in_fours(Range range, Index which, Index parts) {
  const Range fours = Range{0, ceil_div(range.size(), 4)}.part(which, parts);
  return {range.begin + 4 * fours.begin, std::min(range.begin + 4 * fours.end, range.end)};
}

/// Part `which` of `parts` of [0, count), in whole units.
Range part_in(Index unit, Index count, Index which, Index parts) {
  const Range units = Range{0, ceil_div(count, unit)}.part(which, parts);
  return {units.begin * unit, std::min(units.end * unit, count)};
}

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

/// a is packed again for each block of b's columns, so such blocks are wider, and less deep. It is packed
/// a strip at a time, which keeps the copy in the first-level cache.
Product::Grain Product::grain_for(const Tiles& tiles, ReadA read_a) {
  if (tiles.bf16) return {kBand, kBand, 512, 512, kBand};
  if (read_a == ReadA::packed) return {kTileRows, tiles.width, 256, 2 * tiles.column_block, kStripRows};
  return {kTileRows, tiles.width, tiles.depth_block, tiles.column_block, 4 * kStripRows};
}

Product::Product(const Tiles& tiles, Mapping mapping, ReadA read_a, Arena workspace)
    : tiles_(tiles),
      grain_(grain_for(tiles, read_a)),
      mapping_(std::move(mapping)),
      pack_a_(read_a == ReadA::packed),
      walk_(pack_a_ ? Walk::strips : walk_of(mapping_.a_depth)) {
  if (pack_a_) {
    packed_rows_ = offsets({{kStripRows, 1}});
    packed_depth_ = offsets({{grain_.depth_block, kStripRows}});
  }
  packed_a_ = PerThread<float>(workspace, pack_a_ || tiles.bf16 ? grain_.group_rows * grain_.depth_block : 0);
  packed_b_ =
      PerThread<float>(workspace, panel_size(grain_.depth_block) * grain_.column_block / grain_.columns);
  Index partial_rows = 0;  // A job with fewer rows may have more chunks.
  for (Index rows = std::ssize(mapping_.a_rows); rows > 0; rows = (rows - 1) / kPieceRows * kPieceRows) {
    const Index chunks = std::max(chunks_for(rows, columns(), depth()),
                                  chunks_for(rows, columns(), std::min(depth(), kLongSum - 1)));
    if (chunks > 1) partial_rows = std::max(partial_rows, chunks * rows);
  }
  partial_rows_ = offsets({{partial_rows, columns()}});
  partial_sums_ = workspace.reserve<float>(partial_rows * columns());
  workspace_bytes_ = workspace.bytes();
}

void Product::pack_b(const float* b, float* packed) const {
  const MappedMatrix whole{b, mapping_.b_depth.data(), mapping_.b_columns.data()};
  for_each_piece(ceil_div(columns(), grain_.columns), [&](Index panel, int) {
    const Range own = Range{0, columns()}.block(panel, grain_.columns);
    float* const to = packed + panel * panel_size(depth());
    if (tiles_.bf16)
      return tiles_.bf16->pack_b(whole.from(0, own.begin).transposed(), own.size(), depth(),
                                 reinterpret_cast<Pair*>(to));
    pack_panels(whole.from(0, own.begin), depth(), own.size(), {to, tiles_.width, depth()});
  });
}

Index Product::depth_blocks(const Piece& piece) const {
  return std::max<Index>(ceil_div(piece.depth.size(), grain_.depth_block), 1);
}

/// A block of b stays in the second-level cache while groups of a's rows pass it.
void Product::run_piece(const Job& job, const Piece& piece, const Piece& next, float* a_scratch,
                        float* b_scratch) const {
  const MappedMatrix a{job.a, mapping_.a_rows.data(), mapping_.a_depth.data()};
  const MappedMatrix b{job.b, mapping_.b_depth.data(), mapping_.b_columns.data()};
  const auto& [rows, columns, depth, c, c_rows, epilogue] = piece;
  Lines ahead;
  const Index blocks = depth_blocks(piece), groups = ceil_div(rows.size(), grain_.group_rows),
              width = tiles_.width;
  const Index lead = pack_a_ ? 2 : 1;  // In groups. A strip shares a cache line with the next.
  for (Index i = 0; i < blocks; ++i) {
    Epilogue ending = i == blocks - 1 ? epilogue.from(columns.begin) : Epilogue{};
    ending.add = i > 0 || epilogue.add;
    ending.streams = ending.streams && !ending.add;
    const Piece& coming = i + 1 < blocks ? piece : next;
    const Range next_k = part_in_fours(coming.depth, (i + 1) % blocks, depth_blocks(coming));
    const bool new_b =
        next_k.begin != part_in_fours(depth, i, blocks).begin || coming.columns.begin != columns.begin;
    const Range k = part_in_fours(depth, i, blocks);
    PanelMatrix panels{b_scratch, width, width * k.size()};
    if (job.packed_b) {
      panels = {job.packed_b + columns.begin * this->depth() + k.begin * width, width, width * this->depth()};
    } else {
      pack_panels(b.from(k.begin, columns.begin), k.size(), columns.size(), {b_scratch, width, k.size()});
    }
    for (Index g = 0; g < groups; ++g) {
      const Range group = rows.block(g, grain_.group_rows);
      MappedMatrix own = a.from(group.begin, k.begin);
      if (pack_a_) {
        pack_panels(own.transposed(), k.size(), group.size(), {a_scratch, kStripRows, grain_.depth_block});
        own = {a_scratch, packed_rows_.data(), packed_depth_.data()};
      }
      ahead.clear();
      const bool wraps = g + lead >= groups;
      const Range wanted = wraps ? coming.rows.block(g + lead - groups, grain_.group_rows)
                                 : rows.block(g + lead, grain_.group_rows);
      if (job.rows * job.depth > kCachedOperand && wanted.size() > 0)
        ahead.add(ahead_of(a, wanted, wraps ? next_k : k));
      if (new_b && !job.packed_b) ahead.add(part_of(ahead_of(b, next_k, coming.columns), g, groups));
      for (Index column = coming.columns.begin; new_b && job.packed_b && column < coming.columns.end;
           column += width)
        ahead.add(job.packed_b + column * this->depth(), {next_k.begin * width, next_k.end * width}, g,
                  groups);
      tiles_.multiply({
          .a = own,
          .b = panels,
          .c = c + columns.begin,
          .c_rows = c_rows + group.begin,
          .rows = group.size(),
          .columns = columns.size(),
          .depth = k.size(),
          .epilogue = ending,
          .walk = walk_,
          .ahead = ahead.listed(),
      });
    }
  }
}

/// Rows and columns are cut for the threads: as coarsely as keeps them all busy, since each piece reads its
/// own part of both operands.
const Product::Cut& Product::cut_for(const Job& job) const {
  constexpr double kRowsForB = 24, kColumnsForA = 12;  // What an operand costs, in the other's terms.
  const auto [place, is_new] = cuts_.try_emplace({job.rows, job.depth, job.packed_b != nullptr});
  Cut& cut = place->second;
  if (!is_new) return cut;
  cut.chunks = job.packed_b ? 1 : chunks_for(job.rows, columns(), job.depth);
  const bool by_panel = job.packed_b && job.rows <= kFewRows && !tiles_.bf16;
  const Index strips = ceil_div(job.rows, grain_.rows), panels = ceil_div(columns(), grain_.columns),
              threads = host_threads(), fewest_down = ceil_div(job.rows, kMostPieceRows),
              fewest_across = by_panel ? panels : ceil_div(columns(), grain_.column_block);
  double least = std::numeric_limits<double>::infinity();
  for (Index across = fewest_across; across <= std::min(panels, fewest_across + 2 * threads); ++across) {
    const Index first_turn = ceil_div(cut.chunks * across * fewest_down, threads);
    for (Index turns = first_turn; turns < first_turn + 4; ++turns) {
      const Index down = std::clamp(turns * threads / (cut.chunks * across), fewest_down, strips);
      const double piece = (ceil_div(strips, down) * grain_.rows + kRowsForB) *
                           (ceil_div(panels, across) * grain_.columns + kColumnsForA);
      const double time = time_for(cut.chunks * across * down, piece);
      if (time < least) least = time, cut.row_blocks = down, cut.column_blocks = across;
    }
  }
  return cut;
}

void Product::run(const Job& job, std::byte* workspace) const {
  const Cut cut = cut_for(job);
  const bool chunked = cut.chunks > 1;
  float* partial_sums = array_at<float>(workspace, partial_sums_);
  const Index pieces = cut.chunks * cut.row_blocks * cut.column_blocks;
  const auto piece_at = [&](Index piece) -> Piece {
    const Index chunk = piece / (cut.row_blocks * cut.column_blocks);
    return {
        .rows = part_in(grain_.rows, job.rows, piece / cut.column_blocks % cut.row_blocks, cut.row_blocks),
        .columns = part_in(grain_.columns, columns(), piece % cut.column_blocks, cut.column_blocks),
        .depth = part_in_fours({0, job.depth}, chunk, cut.chunks),
        .c = chunked ? partial_sums : job.c,
        .c_rows = chunked ? &partial_rows_[chunk * job.rows] : mapping_.c_rows.data(),
        .epilogue = chunked ? Epilogue{} : job.epilogue};
  };
  for_each_piece(pieces, [&](Index piece, int thread) {
    float *a_scratch = packed_a_.of(thread, workspace), *b_scratch = packed_b_.of(thread, workspace);
    if (tiles_.bf16) return run_piece_in_bf16(job, piece_at(piece), a_scratch, b_scratch);
    run_piece(job, piece_at(piece), piece_at(std::min(piece + 1, pieces - 1)), a_scratch, b_scratch);
  });
  if (!chunked) return;

  const Index width = columns();
  for_each_range(job.rows, cut.chunks * width, [&](Range rows) {
    for (Index row = rows.begin; row < rows.end; ++row) {
      tiles_.add_chunks(partial_sums + row * width, cut.chunks, job.rows * width, width, job.epilogue,
                        job.c + mapping_.c_rows[row]);
    }
  });
}

}  // namespace pragmanet::cpu
