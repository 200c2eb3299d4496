// Layers that only move memory: concatenation and embedding.
#include <algorithm>

#include "backend/tuned/cpu/kernels.hpp"
#include "backend/tuned/cpu/parallel.hpp"
#include "backend/tuned/cpu/sweeps.hpp"

namespace pragmanet::cpu {
namespace {

class ConcatKernel final : public OpKernel<Concat, const Tiles&> {
 public:
  using OpKernel::OpKernel;

  void forward(const Call& call) override {
    float* y = Tensors<float>(call).y;
    for_each_part(call, [&](Index i, Index own, Index joined) {
      std::copy_n(call.input(i) + own, op_.channels[i], y + joined);
    });
  }

  void data_gradient(const Call& call) override {
    const float* dy = Tensors<float>(call).dy;
    for_each_part(call, [&](Index i, Index own, Index joined) {
      const Write write = request_.gradient_of(i);
      if (write != Write::skip)
        write_or_add(write == Write::add, op_.channels[i], call.input_gradient(i) + own,
                     [&](Index c) { return dy[joined + c]; });
    });
  }

 private:
  /// body(input, where a pixel starts in it, and where that lies in the output)
  template <class Body>
  void for_each_part(const Call& call, const Body& body) const {
    const Index all = op_.output().channels;
    for_each_range(call.samples * op_.input.pixels(), all, [&](Range pixels) {
      for (Index pixel = pixels.begin, joined = pixel * all; pixel < pixels.end; ++pixel) {
        for (Index i = 0; i < std::ssize(op_.channels); joined += op_.channels[i++])
          body(i, pixel * op_.channels[i], joined);
      }
    });
  }
};

class EmbeddingKernel final : public OpKernel<Embedding, const Tiles&> {
 public:
  using OpKernel::OpKernel;

  void forward(const Call& call) override {
    const Tensors<float> t(call);
    for_each_range(call.samples * op_.input.size(), op_.width, [&](Range tokens) {
      for (Index i = tokens.begin; i < tokens.end; ++i)
        std::copy_n(t.w + static_cast<Index>(t.x[i]) * op_.width, op_.width, t.y + i * op_.width);
    });
  }

  /// A piece owns some rows, and looks through all the tokens for them.
  void weight_gradient(const Call& call) override {
    constexpr Index kPieces = 64;
    const Tensors<float> t(call);
    for_each_piece(kPieces, [&](Index piece, int) {
      const Range rows = Range{0, op_.vocabulary}.part(piece, kPieces);
      if (call.first_slice) std::fill_n(t.dw + rows.begin * op_.width, rows.size() * op_.width, 0.0F);
      for (Index i = 0; i < call.samples * op_.input.size(); ++i) {
        const auto row = static_cast<Index>(t.x[i]);
        if (row >= rows.begin && row < rows.end)
          add_scaled(op_.width, 1, t.dy + i * op_.width, t.dw + row * op_.width);
      }
    });
  }
};

}  // namespace

std::unique_ptr<Kernel> plan_kernel(const Tiles& tiles, const Concat& op, const Request& request) {
  return std::make_unique<ConcatKernel>(tiles, op, request);
}

std::unique_ptr<Kernel> plan_kernel(const Tiles& tiles, const Embedding& op, const Request& request) {
  return std::make_unique<EmbeddingKernel>(tiles, op, request);
}

}  // namespace pragmanet::cpu
