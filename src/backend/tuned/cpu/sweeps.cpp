#include "backend/tuned/cpu/sweeps.hpp"

#include <algorithm>

#include "backend/tuned/cpu/parallel.hpp"
#include "backend/tuned/cpu/tiles/finish.hpp"

namespace pragmanet::cpu {
namespace {

/// With the kind fixed, the loop has no branch and becomes vectors.
template <Activation::Kind K>
void gradient_of_piece(float scale, Index count, const float* y, const float* dy, float* dx, bool add) {
  write_or_add(add, count, dx, [=](Index i) { return activation_gradient(K, scale, y[i], dy[i]); });
}

auto gradient_for(Activation::Kind kind) {
  using enum Activation::Kind;
  switch (kind) {
    case relu: return gradient_of_piece<relu>;
    case leaky_relu: return gradient_of_piece<leaky_relu>;
    case sigmoid: return gradient_of_piece<sigmoid>;
    case tanh: return gradient_of_piece<tanh>;
    case selu: return gradient_of_piece<selu>;
    case none: break;
  }
  return gradient_of_piece<none>;
}

/// Columns [column, column + Vectors * N), with the sums in registers.
template <int Vectors, int N>
PRAGMANET_INLINE void add_columns(const float* first, Index chunks, Index stride, const Epilogue& epilogue,
                                  Index column, float* out) {
  Vector<float, N> sums[Vectors] = {};
  for (Index chunk = 0; chunk < chunks; ++chunk) {
#pragma GCC unroll 4
    for (Index v = 0; v < Vectors; ++v) sums[v] += load<N>(first + chunk * stride + column + v * N);
  }
#pragma GCC unroll 4
  for (Index v = 0; v < Vectors; ++v) finish<N>(sums[v], epilogue, column + v * N, out);
}

}  // namespace

void add_chunks(const float* first, Index chunks, Index stride, Index count, const Epilogue& epilogue,
                float* out) {
  constexpr Index kStreams = 16;  // As many as the processor will prefetch.
  for (Index done = 0; done < chunks; done += kStreams) {
    const Index now = least(kStreams, chunks - done);
    Epilogue own = done + now == chunks ? epilogue : Epilogue{};
    own.add = epilogue.add || done > 0;
    Index column = 0;
    for (; column + 16 <= count; column += 16)
      add_columns<4, 4>(first + done * stride, now, stride, own, column, out);
    for (; column < count; ++column) add_columns<1, 1>(first + done * stride, now, stride, own, column, out);
  }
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

void activation_gradients(Activation activation, Index count, const float* y, const float* dy, float* dx,
                          bool add) {
  const auto gradient_of_piece = gradient_for(activation.kind);
  for_each_range(count, 1, [&](Range piece) {
    gradient_of_piece(activation.scale, piece.size(), y + piece.begin, dy + piece.begin, dx + piece.begin,
                      add);
  });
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

void frame_plane(const Frame& frame, Index outer_plane, const float* image, float* framed) {
  const Shape& inner = frame.inner;
  const Index plane = outer_plane - frame.front, row_size = inner.width * inner.channels;
  float* done = framed + outer_plane * frame.plane_stride();
  float* const end = done + frame.plane_stride();
  for (Index row = 0; plane >= 0 && plane < inner.depth && row < inner.height; ++row) {
    float* const start = framed + frame.row_start(plane, row);
    std::fill(done, start, 0.0F);
    done = std::copy_n(image + (plane * inner.height + row) * row_size, row_size, start);
  }
  std::fill(done, end, 0.0F);
}

void frame_images(const Frame& frame, Index samples, const float* images, float* framed) {
  const Shape &inner = frame.inner, &outer = frame.outer;
  for_each_range(samples * outer.depth, frame.plane_stride(), [&](Range planes) {
    for (Index i = planes.begin; i < planes.end; ++i) {
      const Index n = i / outer.depth;
      frame_plane(frame, i % outer.depth, images + n * inner.size(), framed + n * outer.size());
    }
  });
}

}  // namespace pragmanet::cpu
