#include "backend/cudnn/graph/descriptor.hpp"

namespace pragmanet::cudnn {

Descriptor tensor_of(Index id, Index count, const Shape& shape, Scalar scalar, bool volume) {
  const std::vector<int> extents = extents_of(count, shape, volume);
  Numbers strides(extents.size(), 1);
  for (Index axis = std::ssize(extents) - 1, step = shape.channels; axis > 1; step *= extents[axis--])
    strides[axis] = step;
  strides.front() = shape.size();
  return Descriptor(CUDNN_BACKEND_TENSOR_DESCRIPTOR)
      .set(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, data_type(scalar))
      .set(CUDNN_ATTR_TENSOR_DIMENSIONS, {extents.begin(), extents.end()})
      .set(CUDNN_ATTR_TENSOR_STRIDES, strides)
      .set(CUDNN_ATTR_TENSOR_UNIQUE_ID, {id})
      .set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, {32});
}

Descriptor pointwise(cudnnPointwiseMode_t mode, const Descriptor& x) {
  Descriptor function(CUDNN_BACKEND_POINTWISE_DESCRIPTOR);
  function.set(CUDNN_ATTR_POINTWISE_MODE, CUDNN_TYPE_POINTWISE_MODE, mode)
      .set(CUDNN_ATTR_POINTWISE_MATH_PREC, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT)
      .finish();
  return Descriptor(CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR)
      .join(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, {function})
      .join(CUDNN_ATTR_OPERATION_POINTWISE_XDESC, {x});
}

GraphPlan::GraphPlan(const Descriptor& plan, Shortcut shortcut)
    : workspace_bytes(
          plan.read(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64, Numbers(1)).at(0)),
      shortcut(shortcut),
      plan_(plan) {}

Descriptor GraphPlan::variant_pack(void* workspace, const std::vector<const void*>& operands) {
  Numbers ids;
  std::vector<const void*> pointers;
  for (Index i = 0; i < std::ssize(operands); ++i) {
    if (!operands[i]) continue;
    ids.push_back(i + 1);
    pointers.push_back(operands[i]);
  }
  return Descriptor(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR)
      .set(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, ids)
      .set(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, pointers)
      .set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, workspace)
      .finish();
}

std::optional<GraphPlan> GraphPlan::make(const Library& library, const std::vector<Descriptor>& operations,
                                         int rank) {
  constexpr int kMostEngines = 32;
  Descriptor graph(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR), heuristics(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
  graph.set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, library.cudnn())
      .join(CUDNN_ATTR_OPERATIONGRAPH_OPS, operations)
      .finish();
  heuristics.join(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, {graph})
      .set(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, CUDNN_HEUR_MODE_INSTANT)
      .finish();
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
        (has(CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC) && library.options().deterministic) || rank-- > 0)
      continue;
    return GraphPlan(Descriptor(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR)
                         .set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, library.cudnn())
                         .join(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, {config})
                         .finish(),
                     has(CUDNN_NUMERICAL_NOTE_WINOGRAD) ? Shortcut::winograd
                     : has(CUDNN_NUMERICAL_NOTE_FFT)    ? Shortcut::fourier
                                                        : Shortcut::none);
  }
  return std::nullopt;
}

}  // namespace pragmanet::cudnn
