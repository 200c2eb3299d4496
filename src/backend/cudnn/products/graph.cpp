#include "backend/cudnn/products/graph.hpp"

#include "backend/cudnn/graph/descriptor.hpp"

namespace pragmanet::cudnn {
namespace {

/// Tensors from kProduct on are virtual: they never reach memory.
enum TensorId : std::uint8_t { kX = 1, kW, kB, kDy, kResult, kProduct, kBiased };

/// The operations of one pass.
class Operations {
 public:
  Operations(const Conv& op, const GraphRequest& request)
      : op_(op), request_(request), axes_(op.input, op.window) {}

  std::vector<Descriptor> list() const {
    if (request_.pass == ProductPass::forward) return forward();
    return request_.pass == ProductPass::data_gradient ? data_gradient() : std::vector{weight_gradient()};
  }

 private:
  std::vector<Descriptor> forward() const {
    const bool bias = request_.fused && op_.bias, relu = request_.fused && op_.activation == Activation::relu;
    Descriptor y = batch(bias || relu ? kProduct : kResult, op_.output());
    std::vector<Descriptor> list{
        Descriptor(CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR)
            .join(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC, {convolution()})
            .join(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X, {batch(kX, op_.input)})
            .join(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W, {filters(kW)})
            .join(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y, {y})
            .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA, CUDNN_TYPE_FLOAT, kOne)
            .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA, CUDNN_TYPE_FLOAT, kZero)
            .finish()};
    if (bias) {
      const Descriptor product = std::exchange(y, batch(relu ? kBiased : kResult, op_.output()));
      list.push_back(pointwise(CUDNN_POINTWISE_ADD, product)
                         .join(CUDNN_ATTR_OPERATION_POINTWISE_BDESC, {tensor(kB, 1, {op_.filters})})
                         .join(CUDNN_ATTR_OPERATION_POINTWISE_YDESC, {y})
                         .finish());
    }
    if (relu) {
      list.push_back(pointwise(CUDNN_POINTWISE_RELU_FWD, y)
                         .join(CUDNN_ATTR_OPERATION_POINTWISE_YDESC, {batch(kResult, op_.output())})
                         .finish());
    }
    return list;
  }

  std::vector<Descriptor> data_gradient() const {
    const Descriptor dx = batch(request_.fused ? kProduct : kResult, op_.input);
    std::vector<Descriptor> list{
        Descriptor(CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR)
            .join(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC, {convolution()})
            .join(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY, {batch(kDy, op_.output())})
            .join(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W, {filters(kW)})
            .join(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX, {dx})
            .set(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA, CUDNN_TYPE_FLOAT, kOne)
            .set(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA, CUDNN_TYPE_FLOAT, kZero)
            .finish()};
    if (request_.fused) {
      list.push_back(pointwise(CUDNN_POINTWISE_RELU_BWD, batch(kX, op_.input))
                         .join(CUDNN_ATTR_OPERATION_POINTWISE_DYDESC, {dx})
                         .join(CUDNN_ATTR_OPERATION_POINTWISE_DXDESC, {batch(kResult, op_.input)})
                         .finish());
    }
    return list;
  }

  Descriptor weight_gradient() const {
    return Descriptor(CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR)
        .join(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC, {convolution()})
        .join(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X, {batch(kX, op_.input)})
        .join(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY, {batch(kDy, op_.output())})
        .join(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW, {filters(kResult)})
        .set(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA, CUDNN_TYPE_FLOAT, kOne)
        .set(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA, CUDNN_TYPE_FLOAT, kZero)
        .finish();
  }

  Descriptor batch(TensorId id, const Shape& shape) const { return tensor(id, request_.samples, shape); }
  Descriptor filters(TensorId id) const { return tensor(id, op_.filters, op_.filter()); }

  Descriptor tensor(TensorId id, Index count, const Shape& shape) const {
    const bool is_virtual = id >= kProduct;
    return tensor_of(id, count, shape, is_virtual ? Scalar::float32 : request_.scalar, axes_.volume)
        .set(CUDNN_ATTR_TENSOR_IS_VIRTUAL, CUDNN_TYPE_BOOLEAN, is_virtual)
        .finish();
  }

  /// The groups follow from the tensors.
  Descriptor convolution() const {
    return Descriptor(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR)
        .set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT)
        .set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE, CUDNN_CROSS_CORRELATION)
        .set(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, {std::ssize(axes_.sizes)})
        .set(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, wide(axes_.paddings))
        .set(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, wide(axes_.paddings))
        .set(CUDNN_ATTR_CONVOLUTION_DILATIONS, wide(axes_.dilations))
        .set(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, wide(axes_.strides))
        .finish();
  }

  static Numbers wide(const std::vector<int>& numbers) { return {numbers.begin(), numbers.end()}; }

  const Conv& op_;
  const GraphRequest& request_;
  Axes axes_;
};

}  // namespace

std::optional<Way> graph_way(const Library& library, const Conv& op, const GraphRequest& request) {
  const std::optional<GraphPlan> plan =
      GraphPlan::make(library, Operations(op, request).list(), request.rank);
  if (!plan) return std::nullopt;
  const bool forward = request.pass == ProductPass::forward,
             reads_w = request.pass != ProductPass::weight_gradient,
             reads_x = request.pass != ProductPass::data_gradient || request.fused,
             reads_b = forward && request.fused;
  const auto run = [=, &library, plan = *plan](const Operands& t) {
    plan.run(library, t.workspace, reads_x ? t.x : nullptr, reads_w ? t.w : nullptr, reads_b ? t.b : nullptr,
             forward ? nullptr : t.dy, t.result);
  };
  return Way{run, plan->workspace_bytes, request.fused, plan->shortcut};
}

}  // namespace pragmanet::cudnn
