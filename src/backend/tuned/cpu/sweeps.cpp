#include "backend/tuned/cpu/sweeps.hpp"

#include <algorithm>
#include <array>

#include "backend/tuned/cpu/parallel.hpp"

namespace pragmanet::cpu {
namespace {

/// With the kind fixed, the loop has no branch and becomes vectors.
template <Activation::Kind K>
void deactivate_piece(float scale, Index count, const float* y, const float* dy, float* dx, bool add) {
  write_or_add(add, count, dx, [=](Index i) { return deactivate(K, scale, y[i], dy[i]); });
}

}  // namespace

void add_chunks(const float* first, Index chunks, Index stride, Index count, const Epilogue& epilogue,
                float* out) {
  if (!epilogue.add) std::fill_n(out, count, 0.0F);
  for (Index chunk = 0; chunk < chunks; ++chunk) {
    const float* values = first + chunk * stride;
#pragma omp simd
    for (Index i = 0; i < count; ++i) out[i] += values[i];
  }
  if (epilogue.bias) std::transform(out, out + count, epilogue.bias, out, std::plus{});
  if (epilogue.relu)
    std::transform(out, out + count, out, [slope = epilogue.slope](float sum) {
      return sum < 0 ? (slope == 0 ? 0 : slope * sum) : sum;
    });
}

Epilogue epilogue_for(Activation activation, const float* bias) {
  const bool leaks = activation.kind == Activation::Kind::leaky_relu;
  return {
      .bias = bias, .relu = leaks || activation == Activation::relu, .slope = leaks ? activation.scale : 0};
}

void finish_activation(const Tiles& tiles, Activation activation, Index count, float* y) {
  if (fits_an_epilogue(activation)) return;
  for_each_range(count, 1, [&](Range piece) {
    tiles.activate(activation, piece.size(), y + piece.begin, y + piece.begin);
  });
}

void deactivate_all(Activation activation, Index count, const float* y, const float* dy, float* dx,
                    bool add) {
  using Kind = Activation::Kind;
  constexpr std::array kByKind{deactivate_piece<Kind::none>,       deactivate_piece<Kind::relu>,
                               deactivate_piece<Kind::leaky_relu>, deactivate_piece<Kind::sigmoid>,
                               deactivate_piece<Kind::tanh>,       deactivate_piece<Kind::selu>};
  const auto deactivate_piece = kByKind[static_cast<std::size_t>(activation.kind)];
  for_each_range(count, 1, [&](Range piece) {
    deactivate_piece(activation.scale, piece.size(), y + piece.begin, dy + piece.begin, dx + piece.begin,
                     add);
  });
}

void undo_activation(Activation activation, Index count, const float* y, float* dy) {
  if (activation != Activation::none) deactivate_all(activation, count, y, dy, dy, false);
}

void bias_gradient(Index rows, Index columns, const float* dy, float* scratch, float* db, bool add) {
  const Index chunks = std::min(kBiasChunks, ceil_div(rows, kBiasChunks));
  for_each_piece(chunks, [&](Index chunk, int) {
    const Range mine = Range{0, rows}.part(chunk, chunks);
    add_chunks(dy + mine.begin * columns, mine.size(), columns, columns, {}, scratch + chunk * columns);
  });
  for_each_range(columns, chunks, [&](Range range) {
    add_chunks(scratch + range.begin, chunks, columns, range.size(), {.add = add}, db + range.begin);
  });
}

void frame_images(const Frame& frame, Index samples, const float* images, float* framed) {
  const Shape &inner = frame.inner, &outer = frame.outer;
  const Index row_size = inner.width * inner.channels;
  for_each_range(samples * outer.depth, frame.plane_stride(), [&](Range planes) {
    for (Index i = planes.begin; i < planes.end; ++i) {
      const Index n = i / outer.depth, plane = i % outer.depth - frame.front;
      float* done = framed + i * frame.plane_stride();
      for (Index row = 0; plane >= 0 && plane < inner.depth && row < inner.height; ++row) {
        float* const start = framed + n * outer.size() + frame.row_start(plane, row);
        std::fill(done, start, 0.0F);
        done = std::copy_n(images + ((n * inner.depth + plane) * inner.height + row) * row_size, row_size,
                           start);
      }
      std::fill(done, framed + (i + 1) * frame.plane_stride(), 0.0F);
    }
  });
}

}  // namespace pragmanet::cpu
