// Layers that work element by element. A join takes a piece through all its inputs while that is in the
// cache.
#include <algorithm>

#include "backend/tuned/cpu/kernels.hpp"
#include "backend/tuned/cpu/layers/tail.hpp"

namespace pragmanet::cpu {
namespace {

/// body(the place of its first channel) for each pixel.
template <class Body>
void for_each_pixel(const Tiles& tiles, Index samples, const Shape& shape, const Body& body) {
  for_each_range(tiles, samples * shape.pixels(), shape.channels, [&](Range pixels) {
    for (Index pixel = pixels.begin; pixel < pixels.end; ++pixel) body(pixel * shape.channels);
  });
}

class ActivateKernel final : public OpKernel<Activate, const Tiles&> {
 public:
  using OpKernel::OpKernel;

  void forward(const Call& call) override {
    const Tensors<float> t(call);
    for_each_range(call.samples * op_.input.size(), 1, [&](Range piece) {
      engine_.activate(op_.activation, piece.size(), t.x + piece.begin, t.y + piece.begin);
    });
  }

  void data_gradient(const Call& call) override {
    const Tensors<float> t(call);
    activation_gradients(engine_, op_.activation, call.samples * op_.input.size(), t.y, t.dy, t.dx, add_);
  }
};

class SwishKernel final : public OpKernel<Swish, const Tiles&> {
 public:
  using OpKernel::OpKernel;

  void forward(const Call& call) override {
    const Tensors<float> t(call);
    apply_gate(engine_, gate_of(op_), outputs(call), t.x, nullptr, t.y, false);
  }

  void data_gradient(const Call& call) override {
    const Tensors<float> t(call);
    apply_gate(engine_, gate_of(op_), outputs(call), t.x, t.dy, t.dx, add_);
  }
};

class DropoutKernel final : public OpKernel<Dropout, const Tiles&> {
 public:
  using OpKernel::OpKernel;

  void forward(const Call& call) override {
    apply(call, Tensors<float>(call).x, Tensors<float>(call).y, false);
  }
  void data_gradient(const Call& call) override {
    apply(call, Tensors<float>(call).dy, Tensors<float>(call).dx, add_);
  }

 private:
  void apply(const Call& call, const float* from, float* to, bool add) const {
    const DropoutMask mask(op_, request_.training, call);
    const auto factor = [=](Index unit) {
      return Random::bits_of(mask.key, unit) >= mask.threshold ? static_cast<float>(mask.scale) : 0;
    };
    for_each_range(engine_, outputs(call), 1, [&](Range piece) {
      if (!op_.per_sample) {
        const Index at = piece.begin;
        return write_or_add(add, piece.size(), to + at,
                            [=](Index i) { return from[at + i] * factor(mask.first + at + i); });
      }
      for (Index at = piece.begin, end = 0; at < piece.end; at = end) {
        end = std::min(round_up(at + 1, mask.each), piece.end);
        write_or_add(add, end - at, to + at, [=, kept = factor((mask.first + at) / mask.each)](Index i) {
          return from[at + i] * kept;
        });
      }
    });
  }
};

class JoinKernel final : public OpKernel<Join, const Tiles&> {
 public:
  using OpKernel::OpKernel;

  void forward(const Call& call) override {
    for (Index i = 0; i < op_.count; ++i)
      weights_[i] = static_cast<float>(join_weight(op_, request_.training, call, i));
    for_each_range(engine_, call.samples * op_.input.size(), op_.count, [&](Range piece) {
      float* y = Tensors<float>(call).y + piece.begin;
      for (Index i = 0; i < op_.count; ++i)
        pass_on(piece.size(), weights_[i], call.input(i) + piece.begin, y, i > 0);
      if (op_.relu) engine_.activate({Activation::Kind::relu}, piece.size(), y, y);
    });
  }

  void data_gradient(const Call& call) override {
    const Tensors<float> t(call);
    for_each_range(engine_, call.samples * op_.input.size(), op_.count, [&](Range piece) {
      const float* y = t.y + piece.begin;
      float* dy = t.dy + piece.begin;
      if (op_.relu)
        write_or_add(false, piece.size(), dy,
                     [&](Index i) { return activation_gradient(Activation::Kind::relu, 1.0F, y[i], dy[i]); });
      for (Index i = 0; i < op_.count; ++i) {
        const Write write = request_.gradient_of(i);
        if (write != Write::skip)
          pass_on(piece.size(), weights_[i], dy, call.input_gradient(i) + piece.begin, write == Write::add);
      }
    });
  }

 private:
  PRAGMANET_INLINE static void pass_on(Index count, float weight, const float* from, float* to, bool add) {
    if (weight != 0) return write_or_add(add, count, to, [&](Index i) { return weight * from[i]; });
    if (!add) std::fill_n(to, count, 0.0F);
  }

  std::vector<float> weights_ = std::vector<float>(op_.count);  // Of the current slice.
};

class RescaleKernel final : public OpKernel<Rescale, const Tiles&> {
 public:
  using OpKernel::OpKernel;

  void forward(const Call& call) override {
    const Tensors<float> t(call);
    for_each_pixel(engine_, call.samples, op_.input, [&](Index at) PRAGMANET_INLINE_LAMBDA {
      const float *scale = op_.scale.data(), *shift = op_.shift.data(), *x = t.x + at, least = op_.least,
                  most = op_.most;
      write_or_add(false, op_.input.channels, t.y + at, [=](Index c) {
        const float value = scale[c] * x[c] + shift[c], raised = value < least ? least : value;
        return raised > most ? most : raised;
      });
    });
  }

  void data_gradient(const Call& call) override {
    const Tensors<float> t(call);
    for_each_pixel(engine_, call.samples, op_.input, [&](Index at) PRAGMANET_INLINE_LAMBDA {
      const float *scale = op_.scale.data(), *y = t.y + at, *dy = t.dy + at, least = op_.least,
                  most = op_.most;
      write_or_add(add_, op_.input.channels, t.dx + at, [=](Index c) {
        const float gradient = scale[c] * dy[c];
        return y[c] <= least || y[c] >= most ? 0 : gradient;
      });
    });
  }
};

class MultiplyKernel final : public OpKernel<Multiply, const Tiles&> {
 public:
  using OpKernel::OpKernel;

  void forward(const Call& call) override {
    multiply(call, Tensors<float>(call).x, Tensors<float>(call).y, false);
  }

  void data_gradient(const Call& call) override {
    const Tensors<float> t(call);
    if (request_.input_gradient != Write::skip) multiply(call, t.dy, t.dx, add_);
    if (request_.gradient_of(1) == Write::skip) return;
    const Index C = op_.input.channels, P = pixels_per_factor();
    const bool add = request_.gradient_of(1) == Write::add;
    float* gradient = call.input_gradient(1);
    for_each_range(engine_, call.samples * op_.input.pixels() / P, P * C, [&](Range groups) {
      for (Index pixel = groups.begin * P; pixel < groups.end * P; ++pixel) {
        const float *x = t.x + pixel * C, *dy = t.dy + pixel * C;
        write_or_add(add || pixel % P > 0, C, gradient + pixel / P * C,
                     [=](Index c) { return x[c] * dy[c]; });
      }
    });
  }

 private:
  Index pixels_per_factor() const { return op_.per_channel ? op_.input.pixels() : 1; }

  void multiply(const Call& call, const float* from, float* to, bool add) const {
    const Index C = op_.input.channels, group_size = pixels_per_factor() * C;
    for_each_pixel(engine_, call.samples, op_.input, [&](Index at) PRAGMANET_INLINE_LAMBDA {
      const float *x = from + at, *factors = call.input(1) + at / group_size * C;
      write_or_add(add, C, to + at, [=](Index c) { return x[c] * factors[c]; });
    });
  }
};

}  // namespace

std::unique_ptr<Kernel> plan_kernel(const Tiles& tiles, const Rescale& op, const Request& request) {
  return std::make_unique<RescaleKernel>(tiles, op, request);
}

std::unique_ptr<Kernel> plan_kernel(const Tiles& tiles, const Multiply& op, const Request& request) {
  return std::make_unique<MultiplyKernel>(tiles, op, request);
}

std::unique_ptr<Kernel> plan_kernel(const Tiles& tiles, const Activate& op, const Request& request) {
  return std::make_unique<ActivateKernel>(tiles, op, request);
}

std::unique_ptr<Kernel> plan_kernel(const Tiles& tiles, const Swish& op, const Request& request) {
  return std::make_unique<SwishKernel>(tiles, op, request);
}

std::unique_ptr<Kernel> plan_kernel(const Tiles& tiles, const Dropout& op, const Request& request) {
  return std::make_unique<DropoutKernel>(tiles, op, request);
}

std::unique_ptr<Kernel> plan_kernel(const Tiles& tiles, const Join& op, const Request& request) {
  return std::make_unique<JoinKernel>(tiles, op, request);
}

}  // namespace pragmanet::cpu
