#include <algorithm>

#include "backend/tuned/cpu/gemm/ahead.hpp"
#include "backend/tuned/cpu/sweeps.hpp"
#include "backend/tuned/cpu/winograd/winograd.hpp"

namespace pragmanet::cpu {
namespace {

constexpr Index kWantedGradientPieces = 192;
constexpr Index kFewestChunkCells = 240;  // A chunk's sums cost as much to transform and add as 30 cells do.

}  // namespace

WinogradGradient::WinogradGradient(const Tiles& tiles, const Conv& op, const WinogradForm& form, Index slice)
    : tiles_(tiles),
      op_(op),
      form_(form),
      tiling_(Tiling::over(op.output(), form)),
      points_(tiling_.pixels_of(form.side())),
      side_(points_ > 16 || std::max(op.filters, op.input.channels) <= 64 ? 64 : 128),
      block_cells_(points_ > 16 ? 64 : 128),
      blocks_(ceil_div(op.filters, side_) * ceil_div(op.input.channels, side_)),
      x_cells_(op.input, tiling_.earlier_by(padding_of(op.window)), form.side()),
      dy_cells_(op.output(), tiling_, form.outputs),
      filter_(op.window.elements(), op.input.channels),
      places_(offsets({{side_, 1}})),
      rows_(offsets({{std::max(side_, block_cells_), kScratchPitch}})) {
  Arena workspace;
  scratch_ = PerThread<float>(workspace, points_ * (2 * block_cells_ + side_ + 3) * kScratchPitch);
  const Index chunks = chunks_for(slice);
  partial_sums_ = workspace.reserve<float>(chunks > 1 ? chunks * op.filters * op.filter().size() : 0);
  workspace_bytes_ = workspace.bytes();
}

Index WinogradGradient::chunks_for(Index samples) const {
  return chunks_within(
      std::min(kWantedGradientPieces / blocks_, samples * tiling_.count() / kFewestChunkCells));
}

/// A piece is a chunk of cells, and a block of filters and channels.
void WinogradGradient::run(Index samples, const float* x, const float* dy, float* dw, bool add,
                           std::byte* workspace) const {
  const Index chunks = chunks_for(samples), channel_blocks = ceil_div(op_.input.channels, side_);
  const Index filter_size = op_.filter().size(), weights = op_.filters * filter_size;
  const Index step = (block_cells_ + 1) * kScratchPitch, sum_step = (side_ + 1) * kScratchPitch;
  float* const partial_sums = array_at<float>(workspace, partial_sums_);
  for_each_piece(chunks * blocks_, [&](Index piece, int thread) {
    const Range chunk = Range{0, samples * tiling_.count()}.part(piece / blocks_, chunks),
                filters = Range{0, op_.filters}.block(piece % blocks_ / channel_blocks, side_),
                channels = Range{0, op_.input.channels}.block(piece % channel_blocks, side_);
    float *xs = scratch_.of(thread, workspace), *dys = xs + points_ * step, *sums = dys + points_ * step;
    Lines ahead;
    const Index turns = ceil_div(chunk.size(), block_cells_);
    for (Index turn = 0; turn < turns; ++turn) {
      const Range cells = chunk.part(turn, turns);
      tiles_.transform({Transform::Of::input, form_, x + channels.begin, xs, x_cells_.cells(), cells, step,
                        kScratchPitch, channels.size()});
      tiles_.transform({Transform::Of::output_gradient, form_, dy + filters.begin, dys, dy_cells_.cells(),
                        cells, step, kScratchPitch, filters.size()});
      const Range next{cells.end, std::min(cells.end + cells.size(), samples * tiling_.count())};
      for (Index point = 0; point < points_; ++point) {
        ahead.clear();
        x_cells_.list_fresh(x, next.part(point, points_), channels, ahead);
        dy_cells_.list_fresh(dy, next.part(point, points_), filters, ahead);
        tiles_.multiply({.a = {dys + point * step, places_.data(), rows_.data()},
                         .b = {xs + point * step, kScratchPitch, tiles_.width},
                         .c = sums + point * sum_step,
                         .c_rows = rows_.data(),
                         .rows = filters.size(),
                         .columns = channels.size(),
                         .depth = cells.size(),
                         .epilogue = {.add = turn > 0},
                         .walk = Walk::scratch_rows,
                         .ahead = ahead.listed()});
      }
    }
    float* const to = chunks > 1 ? partial_sums + piece / blocks_ * weights : dw;
    tiles_.transform({Transform::Of::filter_gradient,
                      form_,
                      sums,
                      to + channels.begin,
                      filter_.cells(),
                      filters,
                      sum_step,
                      kScratchPitch,
                      channels.size(),
                      {.add = add && chunks == 1}});
  });
  if (chunks > 1) sum_chunks(tiles_, partial_sums, chunks, weights, weights, dw, add);
}

}  // namespace pragmanet::cpu
