// Broadcast arithmetic, a pixel's channels at a time.
#include "backend/tuned/cpu/kernels.hpp"

namespace pragmanet::cpu {
namespace {

/// With the operator fixed, the loops have no branch and become vectors.
template <Broadcast::Kind K>
class BroadcastKernel final : public OpKernel<Broadcast, const Tiles&> {
 public:
  using OpKernel::OpKernel;

  void forward(const Call& call) override {
    float* const y = Tensors<float>(call).y;
    for_each_range(engine_, call.samples * out_.pixels(), out_.channels, [&](Range pixels) {
      visit(call, pixels, [&](Index pixel, Index, Index, auto a, auto b) PRAGMANET_INLINE_LAMBDA {
        write_or_add(false, out_.channels, y + pixel * out_.channels,
                     [=](Index c) { return combined_by(K, a(c), b(c)); });
      });
    });
  }

  void data_gradient(const Call& call) override {
    if (request_.gradient_of(0) != Write::skip) gradient<0>(call);
    if (request_.gradient_of(1) != Write::skip) gradient<1>(call);
  }

 private:
  /// body(pixel, where its channels start in each input, and a function of the channel for each).
  template <class Body>
  PRAGMANET_INLINE void visit(const Call& call, Range pixels, const Body& body) const {
    Index w = pixels.begin % out_.width, row = pixels.begin / out_.width, a_row = 0, b_row = 0;
    const auto row_start = [&](const Shape& own) {
      return broadcast_place(own.depth, own.height, own.width, own.channels, row / out_.height / out_.depth,
                             row / out_.height % out_.depth, row % out_.height, 0, 0);
    };
    const auto along = [](const float* x) { return [x](Index c) { return x[c]; }; };
    const auto alike = [](const float* x) { return [x](Index) { return *x; }; };
    for (Index pixel = pixels.begin; pixel < pixels.end; ++pixel, ++w) {
      if (w == out_.width) w = 0, ++row;
      if (w == 0 || pixel == pixels.begin) a_row = row_start(op_.input), b_row = row_start(op_.second);
      const Index a = a_row + (op_.input.width > 1 ? w * op_.input.channels : 0),
                  b = b_row + (op_.second.width > 1 ? w * op_.second.channels : 0);
      const float *x = call.input(0) + a, *z = call.input(1) + b;
      if (op_.input.channels == op_.second.channels) {
        body(pixel, a, b, along(x), along(z));
      } else {
        op_.input.channels == 1 ? body(pixel, a, b, alike(x), along(z))
                                : body(pixel, a, b, along(x), alike(z));
      }
    }
  }

  /// An input that is repeated sums over a whole sample, which is then one thread's.
  template <int Of>
  void gradient(const Call& call) const {
    const Shape& own = Of == 0 ? op_.input : op_.second;
    const Index C = out_.channels, each = own.pixels() == out_.pixels() ? 1 : out_.pixels();
    const bool add = request_.gradient_of(Of) == Write::add;
    const float* const dy = Tensors<float>(call).dy;
    float* const to = call.input_gradient(Of);
    for_each_range(engine_, call.samples * out_.pixels() / each, each * C, [&](Range range) {
      if (each > 1 && !add) std::fill_n(to + range.begin * own.size(), range.size() * own.size(), 0.0F);
      visit(call, {range.begin * each, range.end * each},
            [&](Index pixel, Index a_at, Index b_at, auto a, auto b) PRAGMANET_INLINE_LAMBDA {
              const auto term = [=, from = dy + pixel * C](Index c) {
                if constexpr (K == Broadcast::Kind::add) return from[c];
                return from[c] * derivative_of(K, Of == 0, a(c), b(c));
              };
              float* const place = to + (Of == 0 ? a_at : b_at);
              if (own.channels == C) return write_or_add(add || each > 1, C, place, term);
              *place = (add || each > 1 ? *place : 0) + sum_of(C, term);
            });
    });
  }

  Shape out_ = op_.output();
};

}  // namespace

std::unique_ptr<Kernel> plan_kernel(const Tiles& tiles, const Broadcast& op, const Request& request) {
  using Kind = Broadcast::Kind;
  switch (op.kind) {
    case Kind::add: return std::make_unique<BroadcastKernel<Kind::add>>(tiles, op, request);
    case Kind::multiply: return std::make_unique<BroadcastKernel<Kind::multiply>>(tiles, op, request);
    case Kind::divide: return std::make_unique<BroadcastKernel<Kind::divide>>(tiles, op, request);
    default: return nullptr;
  }
}

}  // namespace pragmanet::cpu
