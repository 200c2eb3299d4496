#include "backend/tuned/cpu/winograd/winograd.hpp"

#include <algorithm>

#include "backend/tuned/cpu/gemm/product.hpp"

namespace pragmanet::cpu {
namespace {

constexpr Index kFewestChannels = 16;  // With fewer, the transforms cost what the products save.
constexpr Index kMostDepth = 4096;
constexpr Index kBlockColumns = 64;
/// Floats. An odd number of lines between points keeps them out of each other's cache sets.
constexpr Index kLine = 16;

/// Larger filters come from further away, and need more cells to repay that.
Index cells_in_block(Index filter_floats) {
  return filter_floats <= 128 << 10 ? 24 : filter_floats <= 1 << 20 ? 48 : 96;
}

Axes reach_back(const Conv& op, bool backward) {
  const auto [front, top, left] = padding_of(op.window);
  return backward ? Axes{is_volume(op) ? 2 - front : 0, 2 - top, 2 - left} : Axes{front, top, left};
}

}  // namespace

bool suits_winograd(const Conv& op) {
  const auto suits = [](const Slide& slide) {
    return slide.size == 3 && slide.stride == 1 && slide.dilation == 1;
  };
  const auto& [deep, down, across] = op.window;
  const Tiling tiling = Tiling::over(op.output(), is_volume(op));
  return suits(down) && suits(across) && (suits(deep) || (deep == Slide{} && op.input.depth == 1)) &&
         op.groups == 1 && std::min(op.input.channels, op.filters) >= kFewestChannels &&
         std::max(op.input.channels, op.filters) <= kMostDepth &&
         4 * tiling.count() * tiling.pixels_of(4) <= 3 * op.output().pixels() * op.window.elements();
}

Winograd::Winograd(const Tiles& tiles, const Conv& op, const Tiling& tiling, bool backward, Arena workspace)
    : tiles_(tiles),
      tiling_(tiling),
      points_(tiling.pixels_of(4)),
      depth_(backward ? op.filters : op.input.channels),
      columns_(backward ? op.input.channels : op.filters),
      block_cells_(cells_in_block(16 * depth_ * columns_)),
      block_columns_(std::min(kBlockColumns, round_up(columns_, tiles.width))),
      input_step_(round_up(block_cells_ * depth_, 2 * kLine) + kLine),
      sum_step_(round_up(block_cells_ * block_columns_, 2 * kLine) + kLine),
      reads_(backward ? op.output() : op.input, tiling.earlier_by(reach_back(op, backward)), 4),
      writes_(backward ? op.input : op.output(), tiling, 2),
      filter_(op.window.elements(), depth_ * tiles.width),
      wide_cells_(tiling.pixels_of(2), block_columns_),
      input_rows_(offsets({{block_cells_, depth_}})),
      input_depth_(offsets({{depth_, 1}})),
      sum_rows_(offsets({{block_cells_, block_columns_}})) {
  const Index taps = op.window.elements(), channels = op.input.channels, filter = op.filter().size();
  filter_rows_ = backward
                     ? combined({{(taps - 1) * channels}, offsets({{taps, -channels}, {depth_, filter}})})
                     : offsets({{filter, 1}});
  filter_columns_ = offsets({{columns_, backward ? 1 : filter}});
  panel_ = PerThread<float>(workspace, taps * depth_ * tiles.width);
  inputs_ = PerThread<float>(workspace, points_ * input_step_);
  sums_ = PerThread<float>(workspace, points_ * sum_step_);
  wide_ = PerThread<float>(workspace, block_cells_ * tiling.pixels_of(2) * block_columns_);
  workspace_bytes_ = workspace.bytes();
}

/// To [block of columns][point][panel][depth][width], which is the order of use.
void Winograd::transform_filters(const float* w, float* transformed, std::byte* workspace) const {
  const Index width = tiles_.width, rows = std::ssize(filter_rows_);
  for_each_piece(ceil_div(columns_, width), [&](Index piece, int thread) {
    const Range own = Range{0, columns_}.block(piece, width);
    const Index in_block = own.begin % block_columns_;
    float* panel = panel_.of(thread, workspace);
    pack_panels({w, filter_rows_.data(), &filter_columns_[own.begin]}, rows, own.size(),
                {panel, width, rows});
    tiles_.transform({Transform::Of::filter,
                      tiling_.volume,
                      panel,
                      transformed + ((own.begin - in_block) * points_ + in_block) * depth_,
                      filter_.cells(),
                      {0, 1},
                      block_columns_ * depth_,
                      0,
                      depth_ * width});
  });
}

void Winograd::run(const Job& job, std::byte* workspace) const {
  const Index count = job.samples * tiling_.count(), column_blocks = ceil_div(columns_, block_columns_);
  const Index blocks = ceil_div(count, block_cells_), length = round_up(ceil_div(count, blocks), kTileRows);
  // With few cells the columns are shared out too, though each group must then transform the input for
  // itself.
  const Index groups = std::min(ceil_div(pieces_for_threads(), blocks), column_blocks);
  for_each_piece(ceil_div(count, length) * groups, [&](Index piece, int thread) {
    const Range cells = Range{0, count}.block(piece / groups, length),
                own_blocks = Range{0, column_blocks}.part(piece % groups, groups);
    float *inputs = inputs_.of(thread, workspace), *sums = sums_.of(thread, workspace);
    tiles_.transform({Transform::Of::input, tiling_.volume, job.from, inputs, reads_.cells(), cells,
                      input_step_, depth_, depth_});
    for (Index block = own_blocks.begin; block < own_blocks.end; ++block) {
      const Range columns = Range{0, columns_}.block(block, block_columns_);
      for (Index point = 0; point < points_; ++point) {
        tiles_.multiply({.a = {inputs + point * input_step_, input_rows_.data(), input_depth_.data()},
                         .b = {job.filters + (block * points_ + point) * block_columns_ * depth_,
                               tiles_.width, tiles_.width * depth_},
                         .c = sums + point * sum_step_,
                         .c_rows = sum_rows_.data(),
                         .rows = cells.size(),
                         .columns = round_up(columns.size(), tiles_.width / 2),
                         .depth = depth_,
                         .is_cached = true,
                         .walk = Walk::adjacent});
      }
      write(job, cells, columns, sums, wide_.of(thread, workspace));
    }
  });
}

void Winograd::write(const Job& job, Range cells, Range columns, const float* sums, float* wide) const {
  Epilogue epilogue = job.epilogue;
  if (epilogue.bias) epilogue.bias += columns.begin;
  const bool pools = job.argmaxes != nullptr;
  tiles_.transform({Transform::Of::output, tiling_.volume, sums, pools ? wide : job.to + columns.begin,
                    (pools ? wide_cells_ : writes_).cells(), pools ? Range{0, cells.size()} : cells,
                    sum_step_, block_columns_, columns.size(), pools ? Epilogue{} : epilogue});
  if (!pools) return;
  tiles_.pool_cells({writes_.cells(), cells, tiling_.pixels_of(2), wide, block_columns_, columns.size(),
                     columns_, job.to + columns.begin, job.argmaxes + columns.begin, nullptr, epilogue});
}

}  // namespace pragmanet::cpu
