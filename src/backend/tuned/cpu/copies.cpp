// Layers that mostly move memory. Each takes a piece through all its inputs while that is in the cache.
#include <algorithm>

#include "backend/chance.hpp"
#include "backend/tuned/cpu/kernels.hpp"
#include "backend/tuned/cpu/parallel.hpp"
#include "backend/tuned/cpu/sweeps.hpp"

namespace pragmanet::cpu {
namespace {

template <class Op>
class Planned : public Kernel {
 public:
  Planned(const Tiles& tiles, Op op, Request request)
      : tiles_(tiles), op_(std::move(op)), request_(std::move(request)) {}

 protected:
  const Tiles& tiles_;
  Op op_;
  Request request_;
};

class ActivateKernel final : public Planned<Activate> {
 public:
  using Planned::Planned;

  Needs needs() const override { return {.backward_reads_inputs = false}; }

  void forward(const Call& call) override {
    const Tensors<float> t(call);
    for_each_range(call.samples * op_.input.size(), 1, [&](Range piece) {
      tiles_.activate(op_.activation, piece.size(), t.x + piece.begin, t.y + piece.begin);
    });
  }

  void data_gradient(const Call& call) override {
    const Tensors<float> t(call);
    deactivate_all(op_.activation, call.samples * op_.input.size(), t.y, t.dy, t.dx,
                   request_.input_gradient == Write::add);
  }
};

class JoinKernel final : public Planned<Join> {
 public:
  using Planned::Planned;

  Needs needs() const override {
    return {.backward_reads_inputs = false, .backward_reads_outputs = op_.relu};
  }

  void forward(const Call& call) override {
    for (Index i = 0; i < op_.count; ++i)
      weights_[i] = static_cast<float>(join_weight(op_, request_.training, call, i));
    for_each_range(call.samples * op_.input.size(), op_.count, [&](Range piece) {
      float* y = Tensors<float>(call).y + piece.begin;
      for (Index i = 0; i < op_.count; ++i)
        pass_on(piece.size(), weights_[i], call.input(i) + piece.begin, y, i > 0);
      if (op_.relu) tiles_.activate({Activation::Kind::relu}, piece.size(), y, y);
    });
  }

  void data_gradient(const Call& call) override {
    const Tensors<float> t(call);
    for_each_range(call.samples * op_.input.size(), op_.count, [&](Range piece) {
      const float* y = t.y + piece.begin;
      float* dy = t.dy + piece.begin;
      if (op_.relu)
        write_or_add(false, piece.size(), dy,
                     [&](Index i) { return deactivate(Activation::Kind::relu, 1.0F, y[i], dy[i]); });
      for (Index i = 0; i < op_.count; ++i) {
        const Write write = request_.gradient_of(i);
        if (write != Write::skip)
          pass_on(piece.size(), weights_[i], dy, call.input_gradient(i) + piece.begin, write == Write::add);
      }
    });
  }

 private:
  static void pass_on(Index count, float weight, const float* from, float* to, bool add) {
    if (weight != 0) return write_or_add(add, count, to, [&](Index i) { return weight * from[i]; });
    if (!add) std::fill_n(to, count, 0.0F);
  }

  std::vector<float> weights_ = std::vector<float>(op_.count);  // Of the current slice.
};

class ConcatKernel final : public Planned<Concat> {
 public:
  using Planned::Planned;

  Needs needs() const override { return kReadsNeither; }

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

class EmbeddingKernel final : public Planned<Embedding> {
 public:
  using Planned::Planned;

  Needs needs() const override { return {.backward_reads_outputs = false}; }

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

std::unique_ptr<Kernel> plan_kernel(const Tiles& tiles, const Activate& op, const Request& request) {
  return std::make_unique<ActivateKernel>(tiles, op, request);
}

std::unique_ptr<Kernel> plan_kernel(const Tiles& tiles, const Join& op, const Request& request) {
  return std::make_unique<JoinKernel>(tiles, op, request);
}

std::unique_ptr<Kernel> plan_kernel(const Tiles& tiles, const Concat& op, const Request& request) {
  return std::make_unique<ConcatKernel>(tiles, op, request);
}

std::unique_ptr<Kernel> plan_kernel(const Tiles& tiles, const Embedding& op, const Request& request) {
  return std::make_unique<EmbeddingKernel>(tiles, op, request);
}

}  // namespace pragmanet::cpu
