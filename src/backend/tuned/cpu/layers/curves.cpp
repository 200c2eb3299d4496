// GELU, Mish, and a softmax in the middle of a network.
#include "backend/tuned/cpu/kernels.hpp"

namespace pragmanet::cpu {
namespace {

template <class Op>
class CurveKernel final : public OpKernel<Op, const Tiles&> {
 public:
  using OpKernel<Op, const Tiles&>::OpKernel;

  void forward(const Call& call) override { apply(call, nullptr, Tensors<float>(call).y, false); }
  void data_gradient(const Call& call) override {
    apply(call, Tensors<float>(call).dy, Tensors<float>(call).dx, this->add_);
  }

 private:
  void apply(const Call& call, const float* dy, float* out, bool add) const {
    for_each_range(this->outputs(call), 1, [&](Range piece) {
      const float *x = call.input(0) + piece.begin, *own_dy = dy ? dy + piece.begin : nullptr;
      if constexpr (std::is_same_v<Op, Gelu>) {
        this->engine_.gelu(this->op_.by_tanh, piece.size(), x, own_dy, out + piece.begin, add);
      } else {
        this->engine_.mish(piece.size(), x, own_dy, out + piece.begin, add);
      }
    });
  }
};

class ChannelSoftmaxKernel final : public OpKernel<ChannelSoftmax, const Tiles&> {
 public:
  using OpKernel::OpKernel;

  void forward(const Call& call) override {
    const Tensors<float> t(call);
    for_each_row(call, [&](Index at, Index C) PRAGMANET_INLINE_LAMBDA {
      float* y = t.y + at;
      std::copy_n(t.x + at, C, y);
      const float inverse = 1 / engine_.exponentials(C, engine_.largest(C, y), y);
      write_or_add(false, C, y, [=](Index c) { return y[c] * inverse; });
    });
  }

  void data_gradient(const Call& call) override {
    const Tensors<float> t(call);
    for_each_row(call, [&](Index at, Index C) PRAGMANET_INLINE_LAMBDA {
      const float *y = t.y + at, *dy = t.dy + at, mean = sum_of(C, [=](Index c) { return y[c] * dy[c]; });
      write_or_add(add_, C, t.dx + at, [=](Index c) { return y[c] * (dy[c] - mean); });
    });
  }

 private:
  template <class Body>
  void for_each_row(const Call& call, const Body& body) const {
    const Index C = op_.input.channels;
    for_each_range(engine_, call.samples * op_.input.pixels(), C, [&](Range rows) {
      for (Index row = rows.begin; row < rows.end; ++row) body(row * C, C);
    });
  }
};

}  // namespace

std::unique_ptr<Kernel> plan_kernel(const Tiles& tiles, const Gelu& op, const Request& request) {
  return std::make_unique<CurveKernel<Gelu>>(tiles, op, request);
}

std::unique_ptr<Kernel> plan_kernel(const Tiles& tiles, const Function& op, const Request& request) {
  return op.kind == Function::Kind::mish ? std::make_unique<CurveKernel<Function>>(tiles, op, request)
                                         : nullptr;
}

std::unique_ptr<Kernel> plan_kernel(const Tiles& tiles, const ChannelSoftmax& op, const Request& request) {
  return op.logarithm ? nullptr : std::make_unique<ChannelSoftmaxKernel>(tiles, op, request);
}

}  // namespace pragmanet::cpu
