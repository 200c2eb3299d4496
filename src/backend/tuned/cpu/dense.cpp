// A fully connected layer as three products. x is [N][I], w is [O][I] and y is [N][O].
#include <algorithm>
#include <optional>

#include "backend/tuned/cpu/kernels.hpp"
#include "backend/tuned/cpu/sparse_product.hpp"
#include "backend/tuned/cpu/sweeps.hpp"

namespace pragmanet::cpu {
namespace {

/// c [rows][columns] = a * b, for operands that are plain matrices or their transposes.
class PlainProduct {
 public:
  PlainProduct(const Tiles& tiles, Loop a_rows, Loop a_depth, Loop b_depth, Loop b_columns, bool keeps_b,
               bool has_zeros)
      : PlainProduct(tiles,
                     {offsets({a_rows}), offsets({a_depth}), offsets({b_depth}), offsets({b_columns}),
                      offsets({{a_rows.count, b_columns.count}})},
                     a_depth.stride == 1 ? Product::ReadA::in_place : Product::ReadA::packed, keeps_b,
                     has_zeros) {}

  Index workspace_bytes() const {
    return std::max(dense_.workspace_bytes() + (keeps_b_ ? bytes_of<float>(dense_.packed_b_size()) : 0),
                    sparse_ ? sparse_->workspace_bytes() : 0);
  }

  Shortcut run(Product::Job job, const Call& call) const {
    if (sparse_ && sparse_->gains_on(job)) {
      sparse_->run(job, call.workspace);
      return Shortcut::sparse;
    }
    if (keeps_b_) {
      float* packed = array_at<float>(call.workspace, dense_.workspace_bytes());
      if (!call.repeats) dense_.pack_b(job.b, packed);
      job.packed_b = packed;
    }
    dense_.run(job, call.workspace);
    return Shortcut::none;
  }

 private:
  PlainProduct(const Tiles& tiles, const Mapping& mapping, Product::ReadA read_a, bool keeps_b,
               bool has_zeros)
      : dense_(tiles, mapping, read_a, {}), keeps_b_(keeps_b) {
    if (has_zeros && !keeps_b && SparseProduct::suits(mapping)) sparse_.emplace(tiles, mapping);
  }

  Product dense_;
  bool keeps_b_;
  std::optional<SparseProduct> sparse_;
};

class DenseKernel final : public Kernel {
 public:
  DenseKernel(const Tiles& tiles, const Dense& op, const Request& request, Index N, Index I, Index O)
      : tiles_(tiles),
        op_(op),
        request_(request),
        forward_(tiles, {N, I}, {I, 1}, {I, 1}, {O, I}, request.recurrent, true),
        weight_gradient_(tiles, {O, 1}, {N, O}, {N, I}, {I, 1}, false, op.activation == Activation::relu),
        data_gradient_(tiles, {N, O}, {O, 1}, {O, I}, {I, 1}, request.recurrent,
                       op.activation == Activation::relu) {}

  Needs needs() const override {
    return {.workspace_bytes =
                std::max({forward_.workspace_bytes(), weight_gradient_.workspace_bytes(),
                          data_gradient_.workspace_bytes(), bytes_of<float>(kBiasChunks * op_.outputs)})};
  }

  Shortcut shortcut() const override { return shortcut_; }

  void forward(const Call& call) override {
    const Tensors<float> t(call);
    shortcut_ = forward_.run(
        {t.x, t.w, t.y, call.samples, op_.input.size(), epilogue_for(op_.activation, t.b)}, call);
    finish_activation(tiles_, op_.activation, call.samples * op_.outputs, t.y);
  }

  void begin_backward(const Call& call) override {
    const Tensors<float> t(call);
    undo_activation(op_.activation, call.samples * op_.outputs, t.y, t.dy);
  }

  void weight_gradient(const Call& call) override {
    const Tensors<float> t(call);
    const bool add = !call.first_slice;
    shortcut_ = weight_gradient_.run({t.dy, t.x, t.dw, op_.outputs, call.samples, {.add = add}}, call);
    if (op_.bias)
      bias_gradient(call.samples, op_.outputs, t.dy, array_at<float>(call.workspace, 0), t.db, add);
  }

  void data_gradient(const Call& call) override {
    const Tensors<float> t(call);
    const bool add = request_.input_gradient == Write::add;
    shortcut_ = data_gradient_.run({t.dy, t.w, t.dx, call.samples, op_.outputs, {.add = add}}, call);
  }

 private:
  const Tiles& tiles_;
  Dense op_;
  Request request_;
  PlainProduct forward_, weight_gradient_, data_gradient_;
  Shortcut shortcut_ = Shortcut::none;
};

}  // namespace

std::unique_ptr<Kernel> plan_kernel(const Tiles& tiles, const Dense& op, const Request& request) {
  return std::make_unique<DenseKernel>(tiles, op, request, request.slice, op.input.size(), op.outputs);
}

}  // namespace pragmanet::cpu
