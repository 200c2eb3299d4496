// The gathering of a batch. Its arithmetic is that of `loops`, and gives the same bits.
#include <algorithm>
#include <cmath>

#include "backend/tuned/cpu/kernels.hpp"

namespace pragmanet::cpu {
namespace {

constexpr Index kBlock = 1024;  // Values that are converted at a time.

/// ln(1 + value) for each 16-bit integer, from the most negative on.
const float* logarithms() {
  static const std::vector<float> table = [] {
    std::vector<float> values(1 << 16);
    for (Index i = 0; i < std::ssize(values); ++i)
      values[i] = std::log(1 + static_cast<float>(i - (1 << 15)));
    return values;
  }();
  return table.data() + (1 << 15);
}

/// A piece is a run of blocks. They are whole pixels if they can be, so that all have the same factors.
template <class Stored>
void gather_whole(const Tiles& tiles, const GatherCall& call) {
  const StoredSamples& stored = call.stored;
  const Index size = stored.shape.size(), channels = stored.factor_count,
              length = std::min(size, channels <= kBlock ? kBlock / channels * channels : kBlock),
              blocks = ceil_div(size, length);
  const float* table = stored.logarithm && std::is_integral_v<Stored> ? logarithms() : nullptr;
  for_each_range(tiles, call.samples * blocks, length, [&](Range piece) {
    float centres[kBlock] = {}, scales[kBlock] = {};
    for (Index i = piece.begin, ready_for = -1; i < piece.end; ++i) {
      const Index n = i / blocks;
      const Range block = Range{0, size}.block(i % blocks, length);
      if (const Index first = block.begin % channels; std::exchange(ready_for, first) != first) {
        for (Index k = 0, c = first; k < length; ++k, c = c + 1 == channels ? 0 : c + 1)
          centres[k] = stored.factors[2 * c], scales[k] = stored.factors[2 * c + 1];
      }
      const Stored* values = static_cast<const Stored*>(stored.values) + call.order[n] * size + block.begin;
      const auto convert = [&](const auto& read) PRAGMANET_INLINE_LAMBDA {
        write_or_add(false, block.size(), call.x + n * size + block.begin,
                     [&](Index k) { return (read(values[k]) - centres[k]) * scales[k]; });
      };
      if (table) {
        convert([=](Stored value) { return table[static_cast<int>(value)]; });
      } else if (stored.logarithm) {
        convert([](float value) { return std::log(1 + value); });
      } else {
        convert([](float value) { return value; });
      }
    }
  });
}

template <class Stored>
void gather_crops(const GatherCall& call, const Crop& crop) {
  const StoredSamples& stored = call.stored;
  const Index C = stored.shape.channels, H = stored.shape.height, W = stored.shape.width,
              P = crop.shape.height, Q = crop.shape.width;
  const auto below = [](float place) {
    return static_cast<Index>(place) - (place < static_cast<Index>(place) ? 1 : 0);
  };
  for_each_range(call.samples * P, Q * C, [&](Range rows) {
    for (Index at = rows.begin; at < rows.end; ++at) {
      const Index n = at / P;
      const float row = CropAxis(crop, call.key, call.first, n, CropAxis::kDown, P, H).source(at % P);
      const CropAxis across(crop, call.key, call.first, n, CropAxis::kAcross, Q, W);
      const Stored* image = static_cast<const Stored*>(stored.values) + call.order[n] * stored.shape.size();
      float* x = call.x + at * Q * C;
      std::fill_n(x, Q * C, 0.0F);
      for (Index q = 0; q < Q; ++q, x += C) {
        const float column = across.source(q);
        for (Index i = greatest(below(row), 0); i < H && i < row + 1; ++i) {
          for (Index j = greatest(below(column), 0); j < W && j < column + 1; ++j) {
            const float weight = (1 - std::abs(row - i)) * (1 - std::abs(column - j));
            for (Index c = 0; c < C; ++c) x[c] += weight * image[(i * W + j) * C + c];
          }
        }
        for (Index c = 0; c < C; ++c) {
          const float* factor = stored.factors + (stored.factor_count > 1 ? 2 * c : 0);
          x[c] = ((stored.logarithm ? std::log(1 + x[c]) : x[c]) - factor[0]) * factor[1];
        }
      }
    }
  });
}

}  // namespace

void gather(const Tiles& tiles, const GatherCall& call) {
  const auto of = [&]<class Stored>(Stored) {
    call.crop ? gather_crops<Stored>(call, *call.crop) : gather_whole<Stored>(tiles, call);
  };
  switch (call.stored.element) {
    case Element::uint8: of(std::uint8_t{}); break;
    case Element::int16: of(std::int16_t{}); break;
    case Element::float32: of(float{}); break;
  }
  const Index size = call.stored.truth_size;
  for_each_range(call.samples, size, [&](Range samples) {
    for (Index n = samples.begin; n < samples.end; ++n)
      std::copy_n(call.stored.truth + call.order[n] * size, size, call.truth + n * size);
  });
}

}  // namespace pragmanet::cpu
