#include "backend/tuned/cpu/winograd/winograd.hpp"

#include <algorithm>

#include "backend/tuned/cpu/gemm/ahead.hpp"

namespace pragmanet::cpu {
namespace {

constexpr Index kFewestChannels = 16;  // With fewer, the transforms cost what the products save.
constexpr Index kBlockColumns = 64;
constexpr Index kCachedFilters = 160 << 10;  // Floats that stay in the second-level cache.

/// Larger filters come from further away, and need more cells to repay that.
Index cells_in_block(Index filter_floats) { return filter_floats <= 1 << 20 ? 48 : 96; }

Axes reach_back(const Conv& op, const WinogradForm& form, bool backward) {
  const auto [front, top, left] = padding_of(op.window);
  const Index last = form.taps - 1;
  return backward ? Axes{form.volume ? last - front : 0, last - top, last - left} : Axes{front, top, left};
}

/// The cells in a piece, and the groups into which its blocks of columns are shared out. Each group must
/// transform the input for itself, and each piece must fetch the filters.
std::pair<Index, Index> cut_for_threads(Index cells, Index most_cells, Index column_blocks) {
  constexpr double kCellsForFilters = 6, kBlocksForInput = 0.25;  // What they cost, in the other's terms.
  std::pair<Index, Index> best;
  double least = std::numeric_limits<double>::infinity();
  for (Index length = kTileRows; length <= most_cells; length += kTileRows) {
    for (Index groups = 1; groups <= column_blocks; ++groups) {
      const double time =
          time_for(ceil_div(cells, length) * groups,
                   (length + kCellsForFilters) * (ceil_div(column_blocks, groups) + kBlocksForInput));
      if (time < least) least = time, best = {length, groups};
    }
  }
  return best;
}

bool can_take(const Conv& op, const WinogradForm& form) {
  const auto suits = [&](const Slide& slide) {
    return slide.size == form.taps && slide.stride == 1 && slide.dilation == 1;
  };
  const auto& [deep, down, across] = op.window;
  return suits(down) && suits(across) &&
         (form.volume ? suits(deep) : deep == Slide{} && op.input.depth == 1) && op.groups == 1 &&
         std::min(op.input.channels, op.filters) >= kFewestChannels &&
         std::max(op.input.channels, op.filters) <= kMostWinogradChannels;
}

}  // namespace

Effort winograd_effort(const Conv& op, const WinogradForm& form, const Tiling& tiling) {
  return {Shortcut::winograd, 1.0 * tiling.count() * tiling.pixels_of(form.side()) /
                                  (op.output().pixels() * op.window.elements())};
}

/// Costs count the multiplications for one pair of channel and filter.
std::optional<WinogradForm> choose_winograd(const Conv& op, const Request& request) {
  constexpr double kMostShare = 0.75;
  // A transformed weight that outgrows the cache takes as long to fetch as so many cells do, and longer to
  // make.
  const double weight_cost = op.input.channels * op.filters <= Index{64} * 64 ? 0
                             : request.backward()                             ? 48
                                                                              : 16;
  std::optional<WinogradForm> best;
  double least = 0;
  for (const WinogradForm& form : kWinogradForms) {
    const Tiling tiling = Tiling::over(op.output(), form);
    if (!can_take(op, form) || winograd_effort(op, form, tiling).share > kMostShare) continue;
    const double cost =
        tiling.pixels_of(form.side()) * (round_up(request.slice * tiling.count(), kTileRows) + weight_cost);
    if (!best || cost < least) best = form, least = cost;
  }
  return best;
}

Winograd::Winograd(const Tiles& tiles, const Conv& op, const WinogradForm& form, bool backward,
                   const std::optional<Tiling>& windows)
    : tiles_(tiles),
      form_(form),
      tiling_(windows ? windows->grouped(form.outputs / 2)
                      : Tiling::over(backward ? op.input : op.output(), form)),
      effort_(winograd_effort(op, form, tiling_)),
      points_(tiling_.pixels_of(form.side())),
      depth_(backward ? op.filters : op.input.channels),
      columns_(backward ? op.input.channels : op.filters),
      block_cells_(cells_in_block(points_ * depth_ * columns_)),
      block_columns_(std::min(kBlockColumns, round_up(columns_, tiles.width))),
      // An odd number of lines between points keeps them out of each other's cache sets.
      input_step_(round_up(block_cells_ * depth_, 2 * kLine) + kLine),
      sum_step_(round_up(block_cells_ * block_columns_, 2 * kLine) + kLine),
      reads_(backward ? op.output() : op.input, tiling_.earlier_by(reach_back(op, form, backward)),
             form.side()),
      writes_(windows ? CellGrid::windows(op.output(), *windows, form.outputs / 2)
                      : CellGrid(backward ? op.input : op.output(), tiling_, form.outputs)),
      filter_(op.window.elements(), depth_ * tiles.width),
      wide_cells_(CellGrid::by_window(tiling_, form.outputs / 2, block_columns_)),
      input_rows_(offsets({{block_cells_, depth_}})),
      input_depth_(offsets({{depth_, 1}})),
      sum_rows_(offsets({{block_cells_, block_columns_}})) {
  const Index taps = op.window.elements(), channels = op.input.channels, filter = op.filter().size();
  filter_rows_ = backward
                     ? combined({{(taps - 1) * channels}, offsets({{taps, -channels}, {depth_, filter}})})
                     : offsets({{filter, 1}});
  filter_columns_ = offsets({{columns_, backward ? 1 : filter}});
  Arena workspace;
  panel_ = PerThread<float>(workspace, taps * depth_ * tiles.width);
  inputs_ = PerThread<float>(workspace, points_ * input_step_);
  sums_ = PerThread<float>(workspace, points_ * sum_step_);
  wide_ = PerThread<float>(workspace, tiling_.pixels_of(form.outputs) * block_columns_);
  workspace_bytes_ = workspace.bytes();
}

/// To [block of columns][point][panel][depth][width], which is the order of use.
void Winograd::transform_filters(const float* w, float* transformed, std::byte* workspace) const {
  const Index width = tiles_.width, panels = ceil_div(columns_, width),
              taps = std::ssize(filter_rows_) / depth_,
              parts = std::min(ceil_div(pieces_for_threads(), panels), ceil_div(depth_, kLine));
  for_each_piece(panels * parts, [&](Index piece, int thread) {
    const Range own = Range{0, columns_}.block(piece / parts, width),
                k = Range{0, depth_}.part(piece % parts, parts);
    const Index in_block = own.begin % block_columns_;
    float* panel = panel_.of(thread, workspace);
    for (Index tap = 0; tap < taps; ++tap) {
      pack_panels({w, &filter_rows_[tap * depth_ + k.begin], &filter_columns_[own.begin]}, k.size(),
                  own.size(), {panel + tap * depth_ * width, width, k.size()});
    }
    tiles_.transform({Transform::Of::filter,
                      form_,
                      panel,
                      transformed + ((own.begin - in_block) * points_ + in_block) * depth_ + k.begin * width,
                      filter_.cells(),
                      {0, 1},
                      block_columns_ * depth_,
                      0,
                      k.size() * width});
  });
}

void Winograd::run(const Job& job, std::byte* workspace) const {
  const Index count = job.samples * tiling_.count(), column_blocks = ceil_div(columns_, block_columns_);
  const auto [length, groups] = cut_for_threads(count, block_cells_, column_blocks);
  for_each_piece(
      ceil_div(count, length) * groups, [&, length = length, groups = groups](Index piece, int thread) {
        const Range cells = Range{0, count}.block(piece / groups, length),
                    own_blocks = Range{0, column_blocks}.part(piece % groups, groups);
        float *inputs = inputs_.of(thread, workspace), *sums = sums_.of(thread, workspace);
        tiles_.transform({Transform::Of::input, form_, job.from, inputs, reads_.cells(), cells, input_step_,
                          depth_, depth_});
        const Range next{cells.end, std::min(cells.end + length, count)};
        const Index panel = block_columns_ * depth_, turns = own_blocks.size() * points_;
        Lines ahead;
        for (Index block = own_blocks.begin; block < own_blocks.end; ++block) {
          const Range columns = Range{0, columns_}.block(block, block_columns_);
          for (Index point = 0; point < points_; ++point) {
            const Index turn = (block - own_blocks.begin) * points_ + point;
            const float* filters = job.filters + (block * points_ + point) * panel;
            ahead.clear();
            if (transformed_size() > kCachedFilters) ahead.add(filters + panel, panel);
            reads_.list_fresh(job.from, next.part(turn, turns), {0, depth_}, ahead);
            if (!job.argmaxes) writes_.list_fresh(job.to, cells.part(point, points_), columns, ahead);
            tiles_.multiply({.a = {inputs + point * input_step_, input_rows_.data(), input_depth_.data()},
                             .b = {filters, tiles_.width, tiles_.width * depth_},
                             .c = sums + point * sum_step_,
                             .c_rows = sum_rows_.data(),
                             .rows = cells.size(),
                             .columns = round_up(columns.size(), tiles_.lanes),
                             .depth = depth_,
                             .is_cached = true,
                             .walk = Walk::adjacent,
                             .ahead = ahead.listed()});
          }
          write(job, cells, columns, sums, wide_.of(thread, workspace));
        }
      });
}

void Winograd::write(const Job& job, Range cells, Range columns, const float* sums, float* wide) const {
  const Epilogue epilogue = job.epilogue.from(columns.begin);
  if (!job.argmaxes) {
    return tiles_.transform({Transform::Of::output, form_, sums, job.to + columns.begin, writes_.cells(),
                             cells, sum_step_, block_columns_, columns.size(), epilogue});
  }
  const Index windows = tiling_.pixels_of(form_.outputs / 2);
  for (Index cell = cells.begin; cell < cells.end; ++cell, sums += block_columns_) {
    tiles_.transform({Transform::Of::output,
                      form_,
                      sums,
                      wide,
                      wide_cells_.cells(),
                      {0, 1},
                      sum_step_,
                      0,
                      columns.size()});
    tiles_.pool_cells({writes_.cells(),
                       {cell * windows, (cell + 1) * windows},
                       tiling_.pixels_of(2),
                       wide,
                       block_columns_,
                       columns.size(),
                       job.to + columns.begin,
                       job.argmaxes + columns.begin,
                       nullptr,
                       epilogue});
  }
}

}  // namespace pragmanet::cpu
