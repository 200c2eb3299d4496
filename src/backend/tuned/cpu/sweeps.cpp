#include "backend/tuned/cpu/sweeps.hpp"

#include <algorithm>

#include "device/host/host.hpp"

namespace pragmanet::cpu {
namespace {

/// With the kind fixed, the loop has no branch and becomes vectors.
template <Activation::Kind K>
void gradients_of(const Tiles& tiles, float scale, Index count, const float* y, const float* dy, float* dx,
                  bool add) {
  for_each_range(tiles, count, 1, [=](Range piece) {
    const Index at = piece.begin;
    write_or_add(add, piece.size(), dx + at,
                 [=](Index i) { return activation_gradient(K, scale, y[at + i], dy[at + i]); });
  });
}

auto gradients_for(Activation::Kind kind) {
  using enum Activation::Kind;
  switch (kind) {
    case relu: return gradients_of<relu>;
    case leaky_relu: return gradients_of<leaky_relu>;
    case sigmoid: return gradients_of<sigmoid>;
    case tanh: return gradients_of<tanh>;
    case selu: return gradients_of<selu>;
    case none: break;
  }
  return gradients_of<none>;
}

}  // namespace

bool should_stream(Index rows, Index columns) {
  static const Index cache = std::max<Index>(largest_cache_bytes(), 8 << 20);
  return columns % kLine == 0 && bytes_of<float>(rows * columns) > cache / 2;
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

void activation_gradients(const Tiles& tiles, Activation activation, Index count, const float* y,
                          const float* dy, float* dx, bool add) {
  gradients_for(activation.kind)(tiles, activation.scale, count, y, dy, dx, add);
}

void apply_gate(const Tiles& tiles, Gate gate, Index count, const float* x, const float* dy, float* out,
                bool add) {
  for_each_range(count, 1, [&](Range piece) {
    tiles.gate(gate, piece.size(), x + piece.begin, dy ? dy + piece.begin : nullptr, out + piece.begin, add);
  });
}

void sum_chunks(const Tiles& tiles, const float* first, Index chunks, Index stride, Index count, float* total,
                bool add) {
  for_each_range(ceil_div(count, kLine), chunks * kLine, [&](Range lines) {
    const Index begin = lines.begin * kLine, end = std::min(lines.end * kLine, count);
    tiles.add_chunks(first + begin, chunks, stride, end - begin, {.add = add}, total + begin);
  });
}

void repeat_row(Index rows, Index columns, const float* row, float* y) {
  for_each_range(rows, columns, [&](Range own) {
    for (Index r = own.begin; r < own.end; ++r)
      row ? std::copy_n(row, columns, y + r * columns) : std::fill_n(y + r * columns, columns, 0.0F);
  });
}

void bias_gradient(const Tiles& tiles, Index rows, Index columns, const float* dy, float* scratch, float* db,
                   bool add) {
  const Index chunks = bias_chunks(rows), lines = ceil_div(columns, kLine),
              parts = std::min(ceil_div(pieces_for_threads(), chunks), ceil_div(lines, 4));
  for_each_piece(chunks * parts, [&](Index piece, int) {
    const Range down = Range{0, rows}.part(piece / parts, chunks),
                across = Range{0, lines}.part(piece % parts, parts);
    const Index first = across.begin * kLine;
    tiles.add_chunks(dy + down.begin * columns + first, down.size(), columns,
                     std::min(across.end * kLine, columns) - first, {},
                     scratch + piece / parts * columns + first);
  });
  sum_chunks(tiles, scratch, chunks, columns, columns, db, add);
}

void frame_rows(const Frame& frame, Range outer_rows, const float* image, float* framed) {
  const Shape& inner = frame.inner;
  const Index row_size = inner.width * inner.channels;
  float* done = framed + outer_rows.begin * frame.row_stride();
  for (Index i = outer_rows.begin; i < outer_rows.end; ++i) {
    const Index plane = i / frame.outer.height - frame.front, row = i % frame.outer.height - frame.top;
    if (plane < 0 || plane >= inner.depth || row < 0 || row >= inner.height) continue;
    float* const start = framed + frame.row_start(plane, row);
    std::fill(done, start, 0.0F);
    done = std::copy_n(image + (plane * inner.height + row) * row_size, row_size, start);
  }
  std::fill(done, framed + outer_rows.end * frame.row_stride(), 0.0F);
}

void frame_images(const Frame& frame, Index samples, const float* images, float* framed) {
  const Index height = frame.outer.depth * frame.outer.height;
  for_each_range(samples * height, frame.row_stride(), [&](Range rows) {
    for (Index n = rows.begin / height; n * height < rows.end; ++n) {
      frame_rows(frame,
                 {std::max<Index>(rows.begin - n * height, 0), std::min(rows.end - n * height, height)},
                 images + n * frame.inner.size(), framed + n * frame.outer.size());
    }
  });
}

}  // namespace pragmanet::cpu
