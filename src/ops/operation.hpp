// What a back end can be asked to compute. Tensors are channels-last, and arithmetic is PyTorch's.
//
// An operation is one file, and its name in the list below. The file has a `loops::LoopsKernel`, and a
// struct with these members, of which those in brackets have defaults:
//   kName, [kTypes]             for timers, and for a model file's `type`
//   input, output(), [inputs()] shapes. A second input of labels or targets makes it a loss
//   [parameters()], [flops()]   flops are those of matrix products, for one sample in one pass
//   [needs()]                   what its backward pass need not read
//   read(LayerReader)           from a model file
//   [kOnnx, kOnnxOpset, onnx_attributes()]  if it is one ONNX node whose attributes are its keys
//   cases(), [keeps_integers()] for `check`: awkward shapes, and whether small integers give exact results
#pragma once

#include <span>
#include <variant>

#include "ops/elementwise/activate.hpp"
#include "ops/elementwise/arithmetic.hpp"
#include "ops/elementwise/concat.hpp"
#include "ops/elementwise/dropout.hpp"
#include "ops/elementwise/function.hpp"
#include "ops/elementwise/gelu.hpp"
#include "ops/elementwise/join.hpp"
#include "ops/elementwise/multiply.hpp"
#include "ops/elementwise/rescale.hpp"
#include "ops/elementwise/swish.hpp"
#include "ops/layout/free_tensor.hpp"
#include "ops/layout/resize.hpp"
#include "ops/layout/view.hpp"
#include "ops/losses/cross_entropy.hpp"
#include "ops/losses/distance.hpp"
#include "ops/losses/segmentation.hpp"
#include "ops/losses/softmax.hpp"
#include "ops/norms/batch_norm.hpp"
#include "ops/norms/channel_softmax.hpp"
#include "ops/norms/group_norm.hpp"
#include "ops/norms/lrn.hpp"
#include "ops/norms/response_norm.hpp"
#include "ops/products/attention.hpp"
#include "ops/products/conv.hpp"
#include "ops/products/dense.hpp"
#include "ops/products/embedding.hpp"
#include "ops/products/lstm_kernel.hpp"
#include "ops/products/matmul.hpp"
#include "ops/products/transposed_conv.hpp"
#include "ops/windows/average_pool.hpp"
#include "ops/windows/max_pool.hpp"
#include "ops/windows/pad.hpp"

namespace pragmanet {

using Operation =
    std::variant<Conv, MaxPool, AveragePool, Dense, Activate, Gelu, Swish, Rescale, Pad, Lrn, Dropout,
                 BatchNorm, Join, Multiply, Concat, Embedding, Lstm, TransposedConv, MatMul, Attention,
                 GroupNorm, ResponseNorm, ChannelSoftmax, Function, Broadcast, View, Resize, FreeTensor,
                 SoftmaxLoss, CrossEntropy, DistanceLoss, SegmentationLoss>;

/// Calls visit(Op{}) for every kind of operation.
template <class Visit>
void for_each_kind(const Visit& visit) {
  [&]<class... Ops>(const std::variant<Ops...>*) {
    (visit(Ops{}), ...);
  }(static_cast<const Operation*>(nullptr));
}

/// The elements of its largest input, output or parameter.
Index largest_tensor(const Operation& operation, Index samples);

/// A loss starts the backward pass, with the gradient of the batch's mean loss. Its outputs are the
/// predictions, and each sample's loss.
bool is_loss(const Operation& operation);

double flops_per_pass(const Operation& operation);
std::string_view name_of(const Operation& operation);
std::vector<TensorSpec> inputs_of(const Operation& operation);
/// Of a run: the first operation's, and then the second input of any later join.
std::vector<TensorSpec> inputs_of(std::span<const Operation> run);
std::vector<TensorSpec> outputs_of(const Operation& operation);
std::vector<ParameterSpec> parameters_of(const Operation& operation);

}  // namespace pragmanet
