// Layers that move or repeat numbers.
#include "backend/tuned/cpu/kernels.hpp"

namespace pragmanet::cpu {
namespace {

template <class Op>
class BlendKernel final : public OpKernel<Op, const Tiles&> {
 public:
  using OpKernel<Op, const Tiles&>::OpKernel;

  void forward(const Call& call) override {
    apply(forward_, call.samples, Tensors<float>(call).x, Tensors<float>(call).y, false);
  }
  void data_gradient(const Call& call) override {
    apply(backward_, call.samples, Tensors<float>(call).dy, Tensors<float>(call).dx, this->add_);
  }

 private:
  void apply(const Blend& blend, Index samples, const float* from, float* to, bool add) const {
    const Index C = blend.run, runs = blend.runs();
    for_each_range(this->engine_, samples * runs, C, [&](Range range) {
      const float* sample = from + range.begin / runs * blend.source_runs * C;
      for (Index i = range.begin, r = i % runs; i < range.end; ++i, ++r) {
        if (r == runs) r = 0, sample += blend.source_runs * C;
        const Index first = blend.starts[r], end = blend.starts[r + 1];
        if (first == end && !add) std::fill_n(to + i * C, C, 0.0F);
        for (Index t = first; t < end; ++t) {
          const float *x = sample + blend.places[t] * C, weight = blend.weights[t];
          if (C == 1) {
            to[i] = (add || t > first ? to[i] : 0) + weight * *x;
          } else {
            write_or_add(add || t > first, C, to + i * C, [=](Index c) { return weight * x[c]; });
          }
        }
      }
    });
  }

  Blend forward_ = this->op_.blend(), backward_ = this->request_.backward() ? forward_.transposed() : Blend{};
};

class FreeTensorKernel final : public OpKernel<FreeTensor, const Tiles&> {
 public:
  using OpKernel::OpKernel;

  void forward(const Call& call) override {
    repeat_row(call.samples, op_.size(), Tensors<float>(call).w, Tensors<float>(call).y);
  }
  void weight_gradient(const Call& call) override {
    const Tensors<float> t(call);
    sum_chunks(engine_, t.dy, call.samples, op_.size(), op_.size(), t.dw, !call.first_slice);
  }
};

}  // namespace

std::unique_ptr<Kernel> plan_kernel(const Tiles& tiles, const View& op, const Request& request) {
  return std::make_unique<BlendKernel<View>>(tiles, op, request);
}

std::unique_ptr<Kernel> plan_kernel(const Tiles& tiles, const Resize& op, const Request& request) {
  return std::make_unique<BlendKernel<Resize>>(tiles, op, request);
}

std::unique_ptr<Kernel> plan_kernel(const Tiles& tiles, const FreeTensor& op, const Request& request) {
  return std::make_unique<FreeTensorKernel>(tiles, op, request);
}

}  // namespace pragmanet::cpu
