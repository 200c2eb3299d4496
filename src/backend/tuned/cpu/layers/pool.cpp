// Max pooling, cut into rows of images.
#include <limits>

#include "backend/tuned/cpu/kernels.hpp"
#include "backend/tuned/cpu/parallel.hpp"

namespace pragmanet::cpu {
namespace {

class PoolKernel final : public OpKernel<MaxPool, const Tiles&> {
 public:
  using OpKernel::OpKernel;

  Needs needs() const override {
    return kReadsNeither.with_state(bytes_of<Argmax>(request_.slice * output_.size()));
  }

  void forward(const Call& call) override {
    const Tensors<float> t(call);
    Argmax* argmaxes = array_at<Argmax>(call.state, 0);
    for_each_row(call.samples, op_.output(), [&](Index row, Index in, Index out) {
      engine_.pool_row(op_, output_, row, t.x + in, t.y + out, argmaxes + out);
    });
  }

  void data_gradient(const Call& call) override {
    const Tensors<float> t(call);
    const Argmax* argmaxes = array_at<Argmax>(call.state, 0);
    for_each_row(call.samples, op_.input, [&](Index row, Index in, Index out) {
      engine_.unpool_row(op_, output_, row, argmaxes + out, t.dy + out, t.dx + in, add_);
    });
  }

 private:
  /// body(row, where the image starts in the input, and in the output), for the rows of `written`.
  template <class Body>
  void for_each_row(Index samples, const Shape& written, const Body& body) const {
    const Index in_size = op_.input.size(), out_size = output_.size(),
                height = written.depth * written.height;
    for_each_range(samples * height, written.width * written.channels, [&](Range rows) {
      for (Index i = rows.begin; i < rows.end; ++i) {
        const Index n = i / height;
        body(i % height, n * in_size, n * out_size);
      }
    });
  }

  Shape output_ = op_.output();
};

}  // namespace

std::unique_ptr<Kernel> plan_kernel(const Tiles& tiles, const MaxPool& op, const Request& request) {
  if (op.window.is_dilated() || op.window.elements() - 1 > std::numeric_limits<Argmax>::max()) return nullptr;
  return std::make_unique<PoolKernel>(tiles, op, request);
}

}  // namespace pragmanet::cpu
