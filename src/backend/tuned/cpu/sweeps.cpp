#include "backend/tuned/cpu/sweeps.hpp"

#include <algorithm>

#include "backend/tuned/cpu/parallel.hpp"

namespace pragmanet::cpu {

void add_chunks(const float* first, Index chunks, Index stride, Index count, const Epilogue& epilogue,
                float* out) {
  if (!epilogue.add) std::fill_n(out, count, 0.0F);
  for (Index chunk = 0; chunk < chunks; ++chunk) {
    const float* values = first + chunk * stride;
#pragma omp simd
    for (Index i = 0; i < count; ++i) out[i] += values[i];
  }
  if (epilogue.bias) std::transform(out, out + count, epilogue.bias, out, std::plus{});
  if (epilogue.relu) std::transform(out, out + count, out, [](float sum) { return sum < 0 ? 0 : sum; });
}

void undo_activation(Activation activation, Index count, const float* y, float* dy) {
  if (activation == Activation::none) return;
  for_each_range(count, 1, [&](Range range) {
#pragma omp simd
    for (Index i = range.begin; i < range.end; ++i) {
      const float gradient = dy[i];
      dy[i] = y[i] <= 0 ? 0 : gradient;
    }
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

void frame_images(const Frame& frame, Index samples, const float* images, float* framed) {
  const Index row_size = frame.inner.width * frame.inner.channels;
  for_each_range(samples, frame.outer.size(), [&](Range range) {
    for (Index n = range.begin; n < range.end; ++n) {
      float* const image = framed + n * frame.outer.size();
      float* done = image;
      for (Index row = 0; row < frame.inner.height; ++row) {
        float* const start = image + frame.row_start(row);
        std::fill(done, start, 0.0F);
        done = std::copy_n(images + n * frame.inner.size() + row * row_size, row_size, start);
      }
      std::fill(done, image + frame.outer.size(), 0.0F);
    }
  });
}

void sgd_update(const UpdateRange& range, const UpdateCall& call) {
  for_each_range(range.elements.size(), 1, [&](Range piece) {
    const auto rate = static_cast<float>(call.rate), momentum = static_cast<float>(call.momentum);
    const auto decay = static_cast<float>(range.decay);
    const float* g = static_cast<const float*>(call.gradients) + range.elements.begin;
    float* v = static_cast<float*>(call.velocity) + range.elements.begin;
    float* w = static_cast<float*>(call.weights) + range.elements.begin;
#pragma omp simd
    for (Index i = piece.begin; i < piece.end; ++i) {
      v[i] = momentum * v[i] + g[i] + decay * w[i];
      w[i] -= rate * v[i];
    }
  });
}

}  // namespace pragmanet::cpu
