#include "backend/tuned/gpu/conv_mappings.hpp"

namespace pragmanet::gpu {
namespace {

Place place(Index offset, std::uint32_t bits) { return {static_cast<std::int32_t>(offset), bits}; }

std::uint32_t row_bit(Index i) { return 1U << i; }
std::uint32_t column_bit(Index j) { return 1U << (kLargestFilter + j); }

/// The patch of `image` whose element (i, j) is pixel (row + i * step, column + j * step).
Place patch(const Shape& image, Index row, Index column, Index size, Index step) {
  std::uint32_t outside = 0;
  for (Index i = 0; i < size; ++i) {
    if (row + i * step < 0 || row + i * step >= image.height) outside |= row_bit(i);
    if (column + i * step < 0 || column + i * step >= image.width) outside |= column_bit(i);
  }
  return place((row * image.width + column) * image.channels, outside);
}

/// The elements of such a patch, channels last.
AxisPlan patch_elements(const Shape& image, Index down, Index across, Index step) {
  AxisPlan elements{{}, down * across * image.channels};
  for (Index i = 0; i < down; ++i) {
    for (Index j = 0; j < across; ++j) {
      for (Index c = 0; c < image.channels; ++c) {
        elements.places.push_back(
            place((i * image.width + j) * step * image.channels + c, row_bit(i) | column_bit(j)));
      }
    }
  }
  return elements;
}

/// If no patch leaves the image, the taps need no bits, and then often no table.
OperandPlan patches(AxisPlan pixels, AxisPlan elements, Index channels) {
  std::uint32_t outside = 0;
  for (const Place& pixel : pixels.places) outside |= pixel.bits;
  for (Place& element : elements.places) element.bits &= outside;
  return {std::move(pixels), std::move(elements), channels};
}

Place input_patch(const Conv& op, Index p, Index q) {
  const auto [size, stride, padding] = op.window;
  return patch(op.input, p * stride - padding, q * stride - padding, size, 1);
}

OperandPlan input_patches(const Conv& op, AxisPlan pixels) {
  return patches(std::move(pixels), patch_elements(op.input, op.window.size, op.window.size, 1),
                 op.input.channels);
}

AxisPlan output_pixels(const Conv& op) {
  AxisPlan pixels{{}, op.input.size()};
  for (Index p = 0; p < op.output().height; ++p) {
    for (Index q = 0; q < op.output().width; ++q) pixels.places.push_back(input_patch(op, p, q));
  }
  return pixels;
}

}  // namespace

MappingPlan forward_mapping(const Conv& op, const std::optional<MaxPool>& pool) {
  const OperandPlan filters{every(op.filter().size()), every(1), op.filter().size()};
  if (!pool) return {input_patches(op, output_pixels(op)), filters, every(op.filters)};

  const Shape whole = op.output(), pooled = pool->output();
  AxisPlan pixels{{}, op.input.size()}, c_rows{{}, pooled.size()};
  for (Index window = 0; window < pooled.pixels(); ++window) {
    for (Index element = 0; element < 4; ++element) {
      const Index p = window / pooled.width * 2 + element / 2 - pool->window.padding;
      const Index q = window % pooled.width * 2 + element % 2 - pool->window.padding;
      const bool border = p < 0 || p >= whole.height || q < 0 || q >= whole.width;
      pixels.places.push_back(border ? place(0, kNowhere) : input_patch(op, p, q));
      c_rows.places.push_back(place(window * op.filters, border ? 1 : 0));
    }
  }
  return {input_patches(op, std::move(pixels)), filters, std::move(c_rows)};
}

MappingPlan weight_gradient_mapping(const Conv& op) {
  OperandPlan taps_by_pixels = input_patches(op, output_pixels(op));
  std::swap(taps_by_pixels.lines, taps_by_pixels.depth);
  return {{every(1), every(op.filters), op.filters}, std::move(taps_by_pixels), every(op.filter().size())};
}

/// Window p covers input row r with filter row r + padding - p S, so a later tap means an earlier window.
MappingPlan data_gradient_mapping(const Conv& op, Index row, Index column) {
  const auto [K, S, pad] = op.window;
  const Index C = op.input.channels, first_i = (row + pad) % S, first_j = (column + pad) % S;
  const Index down = ceil_div(K - first_i, S), across = ceil_div(K - first_j, S);

  AxisPlan pixels{{}, op.output().size()}, c_rows{{}, op.input.size()};
  for (Index r = row; r < op.input.height; r += S) {
    for (Index c = column; c < op.input.width; c += S) {
      pixels.places.push_back(patch(op.output(), (r + pad) / S, (c + pad) / S, std::max(down, across), -1));
      c_rows.places.push_back(place((r * op.input.width + c) * C, 0));
    }
  }
  AxisPlan weights{{}, op.filters * op.filter().size()};
  for (Index i = first_i; i < K; i += S) {
    for (Index j = first_j; j < K; j += S) {
      for (Index f = 0; f < op.filters; ++f) weights.places.push_back(place(((f * K + i) * K + j) * C, 0));
    }
  }
  return {patches(std::move(pixels), patch_elements(op.output(), down, across, -1), op.filters),
          {every(1), std::move(weights), C},
          std::move(c_rows)};
}

}  // namespace pragmanet::gpu
