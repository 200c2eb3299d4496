#include "backend/tuned/gpu/conv_mappings.hpp"

namespace pragmanet::gpu {
namespace {

using Point = std::array<Index, 3>;  ///< Depth, height and width.

Place place(Index offset, std::uint32_t bits) { return {static_cast<std::int32_t>(offset), bits}; }

Index offset_of(const Shape& image, const Point& pixel) {
  return ((pixel[0] * image.height + pixel[1]) * image.width + pixel[2]) * image.channels;
}

/// body(point) for each point below `extents`, in the order of memory.
template <class Body>
void for_each_point(const Point& extents, const Body& body) {
  for (Index k = 0; k < extents[0]; ++k) {
    for (Index i = 0; i < extents[1]; ++i) {
      for (Index j = 0; j < extents[2]; ++j) body(Point{k, i, j});
    }
  }
}

/// How an image lies in memory: as it is, or as its 2 x 2 pooling.
class Layout {
 public:
  explicit Layout(const Shape& image, const std::optional<MaxPool>& pool = {})
      : stored_(pool ? pool->output() : image),
        extents_{image.depth, image.height, image.width},
        pooled_(pool) {
    if (!pool) return;
    padding_ = {0, pool->window.height.before, pool->window.width.before};
    extents_[1] = std::min(image.height, 2 * stored_.height - padding_[1]);
    extents_[2] = std::min(image.width, 2 * stored_.width - padding_[2]);
  }

  /// Pixels outside the image, or that no window covers, are zero.
  bool has(int axis, Index pixel) const { return pixel >= 0 && pixel < extents_[axis]; }

  Index offset(const Point& pixel) const {
    return step({pixel[0], pixel[1] + padding_[1], pixel[2] + padding_[2]});
  }

  /// What moving by so many pixels adds to an offset.
  Index step(const Point& by) const {
    if (!pooled_) return offset_of(stored_, by);
    return offset_of(stored_, {by[0], by[1] >> 1, by[2] >> 1}) + (by[1] & 1) * Windows::kRow +
           (by[2] & 1) * Windows::kColumn;
  }

  Index size() const { return stored_.size(); }

  Windows windows() const {
    if (!pooled_) return {};
    return {static_cast<std::int32_t>(step({0, 2, 0})), static_cast<std::int32_t>(step({0, 0, 2}))};
  }

 private:
  Shape stored_;
  Point extents_, padding_{};
  bool pooled_;
};

/// Patches of an image. Along each axis their elements lie at some steps from a corner, and each step has a
/// bit.
class Patches {
 public:
  using Steps = std::array<std::vector<Index>, 3>;

  /// A patch has `channels` of each pixel's.
  Patches(const Layout& image, Steps steps, Index channels)
      : image_(image), steps_(std::move(steps)), channels_(channels) {}

  Place at(const Point& corner) const {
    std::uint32_t outside = 0;
    for (int axis = 0; axis < 3; ++axis) {
      for (Index i = 0; i < std::ssize(steps_[axis]); ++i) {
        if (!image_.has(axis, corner[axis] + steps_[axis][i])) outside |= bit(axis, i);
      }
    }
    return place(image_.offset(corner), outside);
  }

  /// With these as its lines. If no patch leaves the image, the elements need no bits, and then often no
  /// table.
  OperandPlan operand(std::vector<Place> corners) const {
    std::uint32_t outside = 0;
    for (const Place& corner : corners) outside |= corner.bits;
    AxisPlan elements;
    for_each_point({std::ssize(steps_[0]), std::ssize(steps_[1]), std::ssize(steps_[2])},
                   [&](const Point& element) {
                     const Index offset =
                         image_.step({steps_[0][element[0]], steps_[1][element[1]], steps_[2][element[2]]});
                     const std::uint32_t bits = bit(0, element[0]) | bit(1, element[1]) | bit(2, element[2]);
                     for (Index c = 0; c < channels_; ++c)
                       elements.places.push_back(place(offset + c, bits & outside));
                   });
    elements.stride = std::ssize(elements.places);
    return {{std::move(corners), image_.size()}, std::move(elements), channels_};
  }

 private:
  std::uint32_t bit(int axis, Index step) const {
    for (int later = axis + 1; later < 3; ++later) step += std::ssize(steps_[later]);
    return 1U << step;
  }

  Layout image_;
  Steps steps_;
  Index channels_;
};

Patches input_patches(const Conv& op) {
  Patches::Steps steps;
  const std::array slides{op.window.depth, op.window.height, op.window.width};
  for (int axis = 0; axis < 3; ++axis) {
    for (Index i = 0; i < slides[axis].size; ++i) steps[axis].push_back(i * slides[axis].dilation);
  }
  return {Layout(op.input), steps, op.filter().channels};
}

Point corner_of(const Window& window, const Point& position) {
  return {window.depth.pixel(position[0]), window.height.pixel(position[1]), window.width.pixel(position[2])};
}

OperandPlan patches_of_all_outputs(const Conv& op) {
  const Patches patches = input_patches(op);
  const Shape out = op.output();
  std::vector<Place> corners;
  for_each_point({out.depth, out.height, out.width},
                 [&](const Point& pixel) { corners.push_back(patches.at(corner_of(op.window, pixel))); });
  return patches.operand(std::move(corners));
}

}  // namespace

bool fits_in_places(const Window& window) {
  const Index depth_bits =
      window.depth == Slide{} ? 0 : window.depth.size;  // An image's one plane is never outside.
  return depth_bits + window.height.size + window.width.size <= kPlaceBits;
}

MappingPlan forward_mapping(const Conv& op, const std::optional<MaxPool>& pool) {
  const OperandPlan filters{every(op.filter().size()), every(1), op.filter().size()};
  if (!pool) return {patches_of_all_outputs(op), filters, every(op.filters)};

  const Patches patches = input_patches(op);
  const Shape whole = op.output(), pooled = pool->output();
  std::vector<Place> corners;
  AxisPlan c_rows{{}, pooled.size()};
  for (Index window = 0; window < pooled.pixels(); ++window) {
    for (Index element = 0; element < 4; ++element) {
      const Index p = pool->window.height.pixel(window / pooled.width, element / 2);
      const Index q = pool->window.width.pixel(window % pooled.width, element % 2);
      const bool border = p < 0 || p >= whole.height || q < 0 || q >= whole.width;
      corners.push_back(border ? place(0, kNowhere) : patches.at(corner_of(op.window, {0, p, q})));
      c_rows.places.push_back(place(window * op.filters, border ? 1 : 0));
    }
  }
  return {patches.operand(std::move(corners)), filters, std::move(c_rows), true};
}

MappingPlan weight_gradient_mapping(const Conv& op, const std::optional<MaxPool>& pool) {
  OperandPlan taps_by_pixels = patches_of_all_outputs(op);
  std::swap(taps_by_pixels.lines, taps_by_pixels.depth);
  const Shape out = op.output();
  const Layout dy(out, pool);
  AxisPlan pixels{{}, dy.size()};
  for_each_point({out.depth, out.height, out.width}, [&](const Point& pixel) {
    pixels.places.push_back(
        place(dy.offset(pixel), dy.has(1, pixel[1]) && dy.has(2, pixel[2]) ? 0 : kNowhere));
  });
  return {.a = {every(1), std::move(pixels), op.filters / op.groups},
          .b = std::move(taps_by_pixels),
          .c_rows = every(op.filter().size()),
          .a_windows = dy.windows()};
}

MappingPlan data_gradient_mapping(const Conv& op, const std::optional<MaxPool>& pool,
                                  const ConvPhase& phase) {
  const Index filters = op.filters / op.groups;
  const Point strides{op.window.depth.stride, op.window.height.stride, op.window.width.stride};
  Patches::Steps steps;
  for (int axis = 0; axis < 3; ++axis) {
    for (const Index back : phase[axis].backs) steps[axis].push_back(-back);
  }
  const Layout dy(op.output(), pool);
  const Patches patches(dy, steps, filters);

  std::vector<Place> corners;
  AxisPlan c_rows{{}, op.input.size()}, weights{{}, op.filters * op.filter().size()};
  for_each_point({phase[0].pixels, phase[1].pixels, phase[2].pixels}, [&](const Point& m) {
    Point window, pixel;
    for (int axis = 0; axis < 3; ++axis) {
      window[axis] = phase[axis].window + m[axis];
      pixel[axis] = phase[axis].first + m[axis] * strides[axis];
    }
    corners.push_back(patches.at(window));
    c_rows.places.push_back(place(offset_of(op.input, pixel), 0));
  });
  for_each_point({std::ssize(steps[0]), std::ssize(steps[1]), std::ssize(steps[2])}, [&](const Point& tap) {
    const Index offset = offset_of(
        op.filter(), {phase[0].elements[tap[0]], phase[1].elements[tap[1]], phase[2].elements[tap[2]]});
    for (Index f = 0; f < filters; ++f) weights.places.push_back(place(f * op.filter().size() + offset, 0));
  });
  return {.a = patches.operand(std::move(corners)),
          .b = {every(1), std::move(weights), op.filter().channels},
          .c_rows = std::move(c_rows),
          .a_windows = dy.windows()};
}

}  // namespace pragmanet::gpu
