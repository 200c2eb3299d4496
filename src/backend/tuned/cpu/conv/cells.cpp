#include "backend/tuned/cpu/conv/cells.hpp"

#include <bit>
#include <utility>

#include "backend/tuned/cpu/conv/conv_mappings.hpp"

namespace pragmanet::cpu {

Tiling Tiling::over(const Shape& image, const WinogradForm& form) {
  return Tiling{form.volume, axes_of(image), {}, 1}.grouped(form.outputs);
}

Tiling Tiling::earlier_by(const Axes& pixels) const {
  return {volume, counts, {before[0] + pixels[0], before[1] + pixels[1], before[2] + pixels[2]}, step};
}

Tiling Tiling::grouped(Index group) const {
  return {volume,
          {ceil_div(counts[0], group), ceil_div(counts[1], group), ceil_div(counts[2], group)},
          before,
          step * group};
}

std::optional<Tiling> tiling_of(const MaxPool& pool) {
  const auto halves = [](const Slide& slide) {
    return slide.size == 2 && slide.stride == 2 && slide.dilation == 1;
  };
  const auto& [deep, down, across] = pool.window;
  if (!halves(down) || !halves(across) || !(halves(deep) || (deep == Slide{} && pool.input.depth == 1)))
    return std::nullopt;
  return Tiling{halves(deep), axes_of(pool.output()), padding_of(pool.window)};
}

CellGrid::CellGrid(const Shape& image, const Tiling& tiling, Index side) : image_size_(image.size()) {
  const Index planes = tiling.volume ? side : 1, row = image.width * image.channels,
              plane = image.height * row;
  offsets_ = offsets({{planes, plane}, {side, row}, {side, image.channels}});
  const Index step = tiling.step;
  fresh_ = combined({{planes * side * side - 1},
                     offsets({{tiling.volume ? step : 1, -side * side}, {step, -side}, {step, -1}})});
  std::ranges::reverse(fresh_);
  const auto within = [](Index pixel, Index extent) { return pixel >= 0 && pixel < extent; };
  const auto& [deep, down, across] = tiling.counts;
  for (Index i = 0; i < deep * down * across; ++i) {
    const Index front = i / across / down * tiling.step - tiling.before[0],
                top = i / across % down * tiling.step - tiling.before[1],
                left = i % across * tiling.step - tiling.before[2];
    Cell& cell = cells_.emplace_back(Cell{front * plane + top * row + left * image.channels, 0});
    for (Index d = 0, bit = 0; d < planes; ++d) {
      for (Index h = 0; h < side; ++h) {
        for (Index w = 0; w < side; ++w, ++bit) {
          if (within(front + d, image.depth) && within(top + h, image.height) &&
              within(left + w, image.width))
            cell.inside |= std::uint64_t{1} << bit;
        }
      }
    }
  }
}

CellGrid::CellGrid(Index pixels, Index step)
    : cells_{{0, ~std::uint64_t{0} >> (64 - pixels)}},
      offsets_(offsets({{pixels, step}})),
      image_size_(pixels * step) {}

CellGrid CellGrid::windows(const Shape& image, const Tiling& tiling, Index group) {
  const auto& [deep, down, across] = tiling.counts;
  const Shape pooled{image.channels, down, across, deep};
  CellGrid grid(image, tiling, 2);
  const CellGrid groups(pooled, Tiling{tiling.volume, tiling.counts, {}, 1}.grouped(group), group);
  const std::vector<Cell> in_rows = std::exchange(grid.cells_, {});
  for (const auto& [corner, inside] : groups.cells_) {
    for (std::size_t i = 0; i < groups.offsets_.size(); ++i) {
      const Index place = corner + groups.offsets_[i];
      grid.cells_.push_back({place, inside >> i & 1 ? in_rows[place / image.channels].inside : 0});
    }
  }
  grid.image_size_ = pooled.size();
  return grid;
}

CellGrid CellGrid::by_window(const Tiling& tiling, Index group, Index step) {
  CellGrid grid(tiling.pixels_of(2 * group), step);
  if (group > 1)
    grid.offsets_ = cpu::offsets({{group, 4 * group * step}, {2, 2 * step}, {group, 4 * step}, {2, step}});
  return grid;
}

void CellGrid::list_fresh(const float* batch, Range cells, Range channels, Lines& lines) const {
  for (Index i = cells.begin; i < cells.end; ++i) {
    const auto [corner, inside] = cells_[i % std::ssize(cells_)];
    const Index first = i / std::ssize(cells_) * image_size_ + corner + channels.begin;
    for (const Index pixel : fresh_) {
      if (inside >> pixel & 1) lines.add(batch + (first + offsets_[pixel]), channels.size());
    }
  }
}

Offsets corners_by_cell(const Conv& op, const Tiling& tiling) {
  const CellGrid grid(op.output().with_channels(1), tiling, 2);
  const Cells cells = grid.cells();
  const Offsets by_pixel = patch_corners(op, 1);
  Offsets corners;
  for (Index i = 0; i < cells.per_image; ++i) {
    const auto [corner, inside] = cells.of_image[i];
    for (Index pixel = 0; pixel < tiling.pixels_of(2); ++pixel)
      corners.push_back(
          by_pixel[corner + cells.offsets[inside >> pixel & 1 ? pixel : std::countr_zero(inside)]]);
  }
  return corners;
}

}  // namespace pragmanet::cpu
