// A fully connected layer as three products. x is [N][I], w is [O][I] and y is [N][O].
#include <algorithm>

#include "backend/tuned/cpu/kernels.hpp"
#include "backend/tuned/cpu/product.hpp"
#include "backend/tuned/cpu/sweeps.hpp"

namespace pragmanet::cpu {
namespace {

/// c [rows][columns] = a * b, for operands that are plain matrices or their transposes.
Product plain_product(const Tiles& tiles, Loop a_rows, Loop a_depth, Loop b_depth, Loop b_columns,
                      bool keeps_b) {
  return {tiles,
          {offsets({a_rows}), offsets({a_depth}), offsets({b_depth}), offsets({b_columns}),
           offsets({{a_rows.count, b_columns.count}})},
          a_depth.stride == 1 ? Product::ReadA::in_place : Product::ReadA::packed,
          {},
          keeps_b};
}

class DenseKernel final : public Kernel {
 public:
  DenseKernel(const Tiles& tiles, const Dense& op, const Request& request, Index N, Index I, Index O)
      : tiles_(tiles),
        op_(op),
        request_(request),
        forward_(plain_product(tiles, {N, I}, {I, 1}, {I, 1}, {O, I}, request.recurrent)),
        weight_gradient_(plain_product(tiles, {O, 1}, {N, O}, {N, I}, {I, 1}, false)),
        data_gradient_(plain_product(tiles, {N, O}, {O, 1}, {O, I}, {I, 1}, request.recurrent)) {}

  Needs needs() const override {
    return {.workspace_bytes =
                std::max({forward_.workspace_bytes(), weight_gradient_.workspace_bytes(),
                          data_gradient_.workspace_bytes(), bytes_of<float>(kBiasChunks * op_.outputs)})};
  }

  void forward(const Call& call) override {
    const Tensors<float> t(call);
    forward_.run(
        {t.x, t.w, t.y, call.samples, op_.input.size(), epilogue_for(op_.activation, t.b), call.repeats},
        call.workspace);
    finish_activation(tiles_, op_.activation, call.samples * op_.outputs, t.y);
  }

  void begin_backward(const Call& call) override {
    const Tensors<float> t(call);
    undo_activation(op_.activation, call.samples * op_.outputs, t.y, t.dy);
  }

  void weight_gradient(const Call& call) override {
    const Tensors<float> t(call);
    const bool add = !call.first_slice;
    weight_gradient_.run({t.dy, t.x, t.dw, op_.outputs, call.samples, {.add = add}}, call.workspace);
    if (op_.bias)
      bias_gradient(call.samples, op_.outputs, t.dy, array_at<float>(call.workspace, 0), t.db, add);
  }

  void data_gradient(const Call& call) override {
    const Tensors<float> t(call);
    const bool add = request_.input_gradient == Write::add;
    data_gradient_.run({t.dy, t.w, t.dx, call.samples, op_.outputs, {.add = add}, call.repeats},
                       call.workspace);
  }

 private:
  const Tiles& tiles_;
  Dense op_;
  Request request_;
  Product forward_, weight_gradient_, data_gradient_;
};

}  // namespace

std::unique_ptr<Kernel> plan_kernel(const Tiles& tiles, const Dense& op, const Request& request) {
  return std::make_unique<DenseKernel>(tiles, op, request, request.slice, op.input.size(), op.outputs);
}

}  // namespace pragmanet::cpu
