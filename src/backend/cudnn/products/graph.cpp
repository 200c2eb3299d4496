#include "backend/cudnn/products/graph.hpp"

#include <algorithm>

namespace pragmanet::cudnn {
namespace {

using Numbers = std::vector<std::int64_t>;

/// The graph API's one kind of object. It keeps alive the others that it was made from.
class Descriptor {
 public:
  explicit Descriptor(cudnnBackendDescriptorType_t type) {
    cudnnBackendDescriptor_t made = nullptr;
    CHECKED(cudnnBackendCreateDescriptor, type, &made);
    own_.reset(made, cudnnBackendDestroyDescriptor);
  }

  cudnnBackendDescriptor_t get() const { return own_.get(); }

  template <class T>
  Descriptor& set(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type, T value) {
    CHECKED(cudnnBackendSetAttribute, get(), name, type, 1, static_cast<const void*>(&value));
    return *this;
  }

  template <class T>
  Descriptor& set(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type, std::vector<T> values) {
    CHECKED(cudnnBackendSetAttribute, get(), name, type, std::ssize(values),
            static_cast<const void*>(values.data()));
    return *this;
  }

  Descriptor& set(cudnnBackendAttributeName_t name, const Numbers& numbers) {
    return set(name, CUDNN_TYPE_INT64, numbers);
  }

  Descriptor& join(cudnnBackendAttributeName_t name, const std::vector<Descriptor>& parts) {
    parts_.insert(parts_.end(), parts.begin(), parts.end());
    return set(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, handles_of(parts));
  }

  Descriptor& finish() {
    CHECKED(cudnnBackendFinalize, get());
    return *this;
  }

  /// Overwrites the first of `values`, and drops the rest.
  template <class T>
  std::vector<T> read(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type,
                      std::vector<T> values) const {
    std::int64_t count = 0;
    CHECKED(cudnnBackendGetAttribute, get(), name, type, std::ssize(values), &count,
            static_cast<void*>(values.data()));
    values.resize(std::min(count, std::ssize(values)));
    return values;
  }

  std::vector<Descriptor> read_parts(cudnnBackendAttributeName_t name, cudnnBackendDescriptorType_t type,
                                     int most) const {
    std::vector<Descriptor> parts;
    while (std::ssize(parts) < most) parts.emplace_back(type).parts_ = {*this};
    parts.erase(parts.begin() + std::ssize(read(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, handles_of(parts))),
                parts.end());
    return parts;
  }

 private:
  static std::vector<cudnnBackendDescriptor_t> handles_of(const std::vector<Descriptor>& parts) {
    std::vector<cudnnBackendDescriptor_t> handles(parts.size());
    std::ranges::transform(parts, handles.begin(), &Descriptor::get);
    return handles;
  }

  std::vector<Descriptor> parts_;
  std::shared_ptr<void> own_;
};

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

  /// Channels-last.
  Descriptor tensor(TensorId id, Index count, const Shape& shape) const {
    const Numbers extents = wide(extents_of(count, shape, axes_.volume));
    Numbers strides(extents.size(), 1);
    for (Index axis = std::ssize(extents) - 1, step = shape.channels; axis > 1; step *= extents[axis--])
      strides[axis] = step;
    strides.front() = shape.size();
    const bool is_virtual = id >= kProduct;
    return Descriptor(CUDNN_BACKEND_TENSOR_DESCRIPTOR)
        .set(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE,
             data_type(is_virtual ? Scalar::float32 : request_.scalar))
        .set(CUDNN_ATTR_TENSOR_DIMENSIONS, extents)
        .set(CUDNN_ATTR_TENSOR_STRIDES, strides)
        .set(CUDNN_ATTR_TENSOR_UNIQUE_ID, {id})
        .set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, {32})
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

  /// Its other tensors are yet to be given.
  static Descriptor pointwise(cudnnPointwiseMode_t mode, const Descriptor& x) {
    Descriptor function(CUDNN_BACKEND_POINTWISE_DESCRIPTOR);
    function.set(CUDNN_ATTR_POINTWISE_MODE, CUDNN_TYPE_POINTWISE_MODE, mode)
        .set(CUDNN_ATTR_POINTWISE_MATH_PREC, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT)
        .finish();
    return Descriptor(CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR)
        .join(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, {function})
        .join(CUDNN_ATTR_OPERATION_POINTWISE_XDESC, {x});
  }

  static Numbers wide(const std::vector<int>& numbers) { return {numbers.begin(), numbers.end()}; }

  const Conv& op_;
  const GraphRequest& request_;
  Axes axes_;
};

/// Null operands are those that the graph lacks.
cudnnStatus_t execute(cudnnHandle_t cudnn, cudnnBackendDescriptor_t plan, void* workspace, const void* x,
                      const void* w, const void* b, const void* dy, const void* result) {
  Numbers ids;
  std::vector<const void*> pointers;
  for (const auto& [id, pointer] : {std::pair{kX, x}, {kW, w}, {kB, b}, {kDy, dy}, {kResult, result}}) {
    if (!pointer) continue;
    ids.push_back(id);
    pointers.push_back(pointer);
  }
  Descriptor pack(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
  pack.set(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, ids)
      .set(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, pointers)
      .set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, workspace)
      .finish();
  return cudnnBackendExecute(cudnn, plan, pack.get());
}

Way way_of(const Library& library, const GraphRequest& request, const Descriptor& engine_config,
           Shortcut shortcut) {
  Descriptor plan(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
  plan.set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, library.cudnn())
      .join(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, {engine_config})
      .finish();
  const bool forward = request.pass == ProductPass::forward,
             reads_w = request.pass != ProductPass::weight_gradient,
             reads_x = request.pass != ProductPass::data_gradient || request.fused,
             reads_b = forward && request.fused;
  const auto run = [=, &library](const Operands& t) {
    enqueue("cudnnBackendExecute", execute, library.cudnn(), plan.get(), t.workspace, reads_x ? t.x : nullptr,
            reads_w ? t.w : nullptr, reads_b ? t.b : nullptr, forward ? nullptr : t.dy, t.result);
  };
  return {run, plan.read(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64, Numbers(1)).at(0),
          request.fused, shortcut};
}

}  // namespace

std::optional<Way> graph_way(const Library& library, const Conv& op, const GraphRequest& request) {
  constexpr int kMostEngines = 32;
  Descriptor graph(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR), heuristics(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
  graph.set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, library.cudnn())
      .join(CUDNN_ATTR_OPERATIONGRAPH_OPS, Operations(op, request).list())
      .finish();
  heuristics.join(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, {graph})
      .set(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, CUDNN_HEUR_MODE_INSTANT)
      .finish();
  int rank = 0;
  for (const Descriptor& config : heuristics.read_parts(CUDNN_ATTR_ENGINEHEUR_RESULTS,
                                                        CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, kMostEngines)) {
    const Descriptor engine =
        config.read_parts(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_BACKEND_ENGINE_DESCRIPTOR, 1).at(0);
    const auto notes = engine.read(CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE,
                                   std::vector<cudnnBackendNumericalNote_t>(CUDNN_NUMERICAL_NOTE_TYPE_COUNT));
    const auto has = [&](cudnnBackendNumericalNote_t note) { return std::ranges::count(notes, note) > 0; };
    if (has(CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS) ||
        has(CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION) ||
        (has(CUDNN_NUMERICAL_NOTE_TENSOR_CORE) && library.options().precision == Precision::fp32) ||
        rank++ < request.rank)
      continue;
    return way_of(library, request, config,
                  has(CUDNN_NUMERICAL_NOTE_WINOGRAD) ? Shortcut::winograd
                  : has(CUDNN_NUMERICAL_NOTE_FFT)    ? Shortcut::fourier
                                                     : Shortcut::none);
  }
  return std::nullopt;
}

}  // namespace pragmanet::cudnn
