// A fully connected layer as three products. x is [N][I], w is [O][I] and y is [N][O].
#include <algorithm>
#include <optional>

#include "backend/tuned/cpu/gemm/sparse_product.hpp"
#include "backend/tuned/cpu/kernels.hpp"
#include "backend/tuned/cpu/sweeps.hpp"
#include "backend/tuned/cpu/tiles/finish.hpp"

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

  Effort run(Product::Job job, const Call& call) const {
    if (sparse_ && sparse_->gains_on(job)) return {Shortcut::sparse, sparse_->run(job, call.workspace)};
    if (keeps_b_) {
      float* packed = array_at<float>(call.workspace, dense_.workspace_bytes());
      if (!call.repeats) dense_.pack_b(job.b, packed);
      job.packed_b = packed;
    }
    dense_.run(job, call.workspace);
    return {};
  }

 private:
  PlainProduct(const Tiles& tiles, const Mapping& mapping, Product::ReadA read_a, bool keeps_b,
               bool has_zeros)
      : dense_(tiles, mapping, read_a, {}), keeps_b_(keeps_b) {
    if (has_zeros && !keeps_b && !tiles.bf16 && SparseProduct::suits(mapping))
      sparse_.emplace(tiles, mapping);
  }

  Product dense_;
  bool keeps_b_;
  std::optional<SparseProduct> sparse_;
};

/// The forward pass of a few samples, as y^T = w * x^T. They would not repay packing w, which is read in
/// place.
class TurnedForward {
 public:
  static constexpr Index kMostSamples = 32;

  TurnedForward(const Tiles& tiles, Index N, Index I, Index O)
      : tiles_(tiles),
        samples_(N),
        inputs_(I),
        outputs_(O),
        x_(workspace_.reserve<float>(N * I)),
        y_(workspace_.reserve<float>(O * N)),
        product_(
            tiles,
            {offsets({{O, I}}), offsets({{I, 1}}), offsets({{I, 1}}), offsets({{N, I}}), offsets({{O, N}})},
            Product::ReadA::in_place, workspace_) {}

  Index workspace_bytes() const { return product_.workspace_bytes(); }

  void run(const Call& call, const Epilogue& epilogue) const {
    const Tensors<float> t(call);
    if (samples_ <= kMostForDots) return run_dots(call, epilogue);
    const float* x = t.x;
    if (call.samples < samples_) {  // The product's columns are fixed.
      float* padded = array_at<float>(call.workspace, x_);
      std::fill(std::copy_n(t.x, call.samples * inputs_, padded), padded + samples_ * inputs_, 0.0F);
      x = padded;
    }
    float* turned = array_at<float>(call.workspace, y_);
    product_.run({t.w, x, turned, outputs_, inputs_, {}}, call.workspace);
    for_each_range(call.samples, outputs_, [&](Range samples) {
      for (Index n = samples.begin; n < samples.end; ++n) {
        for (Index o = 0; o < outputs_; ++o)
          finish<1>(load<1>(turned + o * samples_ + n), epilogue, o, t.y + n * outputs_);
      }
    });
  }

 private:
  static constexpr Index kMostForDots = 4;  // They would leave a tile's lanes idle.

  void run_dots(const Call& call, const Epilogue& epilogue) const {
    const Tensors<float> t(call);
    for_each_range(outputs_, inputs_, [&](Range outputs) {
      for (Index o = outputs.begin; o < outputs.end; ++o) {
        for (Index n = 0; n < call.samples; ++n)
          finish<1>(Vector<float, 1>{tiles_.dot(inputs_, t.w + o * inputs_, t.x + n * inputs_)}, epilogue, o,
                    t.y + n * outputs_);
      }
    });
  }

  const Tiles& tiles_;
  Index samples_, inputs_, outputs_;
  Arena workspace_;
  Index x_, y_;
  Product product_;
};

class DenseKernel final : public ProductKernel<Dense> {
 public:
  DenseKernel(const Tiles& tiles, const Dense& op, const Request& request, Index N, Index I, Index O)
      : ProductKernel(tiles, op, request),
        weight_gradient_(tiles, {O, 1}, {N, O}, {N, I}, {I, 1}, false, op.activation == Activation::relu),
        data_gradient_(tiles, {N, O}, {O, 1}, {O, I}, {I, 1}, request.recurrent,
                       op.activation == Activation::relu) {
    if (N <= TurnedForward::kMostSamples && N < O && !request.recurrent) {
      turned_.emplace(tiles, N, I, O);
    } else {
      forward_.emplace(tiles, Loop{N, I}, Loop{I, 1}, Loop{I, 1}, Loop{O, I}, request.recurrent, true);
    }
  }

  Needs needs() const override {
    return {.workspace_bytes = std::max({turned_ ? turned_->workspace_bytes() : forward_->workspace_bytes(),
                                         weight_gradient_.workspace_bytes(), data_gradient_.workspace_bytes(),
                                         bias_scratch_bytes()})};
  }

  Effort effort() const override { return effort_; }

  void forward(const Call& call) override {
    const Tensors<float> t(call);
    const Epilogue epilogue = epilogue_for(op_.activation, t.b);
    if (turned_) turned_->run(call, epilogue);
    effort_ =
        turned_ ? Effort{} : forward_->run({t.x, t.w, t.y, call.samples, op_.input.size(), epilogue}, call);
    finish_activation(call);
  }

  void weight_gradient(const Call& call) override {
    const Tensors<float> t(call);
    effort_ =
        weight_gradient_.run({t.dy, t.x, t.dw, op_.outputs, call.samples, {.add = !call.first_slice}}, call);
    bias_gradient(call);
  }

  void data_gradient(const Call& call) override {
    const Tensors<float> t(call);
    effort_ = data_gradient_.run({t.dy, t.w, t.dx, call.samples, op_.outputs, {.add = add_}}, call);
  }

 private:
  PlainProduct weight_gradient_, data_gradient_;
  std::optional<PlainProduct> forward_;  // Either this,
  std::optional<TurnedForward> turned_;  // or this.
  Effort effort_;
};

}  // namespace

std::unique_ptr<Kernel> plan_kernel(const Tiles& tiles, const Dense& op, const Request& request) {
  return std::make_unique<DenseKernel>(tiles, op, request, request.slice, op.input.size(), op.outputs);
}

}  // namespace pragmanet::cpu
