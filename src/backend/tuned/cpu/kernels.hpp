// The kernels that the back end in this folder chooses from.
#pragma once

#include <memory>

#include "backend/step.hpp"
#include "backend/tuned/cpu/sweeps.hpp"
#include "backend/update.hpp"
#include "ops/kernel.hpp"

namespace pragmanet::cpu {

std::unique_ptr<Kernel> plan_kernel(const Tiles& tiles, const Dense& op, const Request& request);
std::unique_ptr<Kernel> plan_kernel(const Tiles& tiles, const AveragePool& op, const Request& request);
std::unique_ptr<Kernel> plan_kernel(const Tiles& tiles, const Activate& op, const Request& request);
std::unique_ptr<Kernel> plan_kernel(const Tiles& tiles, const Rescale& op, const Request& request);
std::unique_ptr<Kernel> plan_kernel(const Tiles& tiles, const Multiply& op, const Request& request);
std::unique_ptr<Kernel> plan_kernel(const Tiles& tiles, const Swish& op, const Request& request);
std::unique_ptr<Kernel> plan_kernel(const Tiles& tiles, const Join& op, const Request& request);
std::unique_ptr<Kernel> plan_kernel(const Tiles& tiles, const Concat& op, const Request& request);
std::unique_ptr<Kernel> plan_kernel(const Tiles& tiles, const Embedding& op, const Request& request);
std::unique_ptr<Kernel> plan_kernel(const Tiles& tiles, const Gelu& op, const Request& request);
std::unique_ptr<Kernel> plan_kernel(const Tiles& tiles, const Dropout& op, const Request& request);
std::unique_ptr<Kernel> plan_kernel(const Tiles& tiles, const Broadcast& op, const Request& request);
std::unique_ptr<Kernel> plan_kernel(const Tiles& tiles, const View& op, const Request& request);
std::unique_ptr<Kernel> plan_kernel(const Tiles& tiles, const Resize& op, const Request& request);
std::unique_ptr<Kernel> plan_kernel(const Tiles& tiles, const FreeTensor& op, const Request& request);
std::unique_ptr<Kernel> plan_kernel(const Tiles& tiles, const GroupNorm& op, const Request& request);
std::unique_ptr<Kernel> plan_kernel(const Tiles& tiles, const ResponseNorm& op, const Request& request);
std::unique_ptr<Kernel> plan_kernel(const Tiles& tiles, const MatMul& op, const Request& request);
std::unique_ptr<Kernel> plan_kernel(const Tiles& tiles, const Attention& op, const Request& request);
std::unique_ptr<Kernel> plan_kernel(const Tiles& tiles, const TransposedConv& op, const Request& request);
std::unique_ptr<Kernel> plan_kernel(const Tiles& tiles, const SegmentationLoss& op, const Request& request);
std::unique_ptr<Kernel> plan_kernel(const Tiles& tiles, const SoftmaxLoss& op, const Request& request);

/// Null unless it is Mish.
std::unique_ptr<Kernel> plan_kernel(const Tiles& tiles, const Function& op, const Request& request);

/// Null for the logarithm.
std::unique_ptr<Kernel> plan_kernel(const Tiles& tiles, const ChannelSoftmax& op, const Request& request);

/// Null if the window has more elements than an Argmax can count.
std::unique_ptr<Kernel> plan_kernel(const Tiles& tiles, const MaxPool& op, const Request& request);

/// Null unless beta is 0.75, which two square roots give.
std::unique_ptr<Kernel> plan_kernel(const Tiles& tiles, const Lrn& op, const Request& request);

/// It may cover the next operation too.
std::unique_ptr<Kernel> plan_batch_norm(const Tiles& tiles, std::span<const Operation> run,
                                        const Request& request);

void gather(const Tiles& tiles, const GatherCall& call);
void add_losses(const LossCall& call);

UpdateKernel plan_update(const Tiles& tiles, const UpdateRule& rule, const std::vector<UpdateRange>& ranges);

/// Any convolution, with all three passes as matrix products.
std::unique_ptr<ConvForward> plan_conv(const Tiles& tiles, const Conv& op, const Request& request);

/// Null unless each channel has one filter of its own.
std::unique_ptr<ConvForward> plan_depthwise_conv(const Tiles& tiles, const Conv& op, const Request& request);

/// Null unless it has few filters, or few channels.
std::unique_ptr<ConvForward> plan_narrow_conv(const Tiles& tiles, const Conv& op, const Request& request);

/// Null unless Winograd's algorithm suits it.
std::unique_ptr<ConvForward> plan_winograd_conv(const Tiles& tiles, const Conv& op, const Request& request,
                                                bool before_batch_norm);

/// Wraps a convolution whose output gradient is mostly zeros, if its shape would gain.
std::unique_ptr<Kernel> with_sparse_gradients(std::unique_ptr<Kernel> dense, const Tiles& tiles,
                                              const Conv& op, const Request& request);

/// In inference, wraps the convolution that starts the run, to cover any batch norm, and a sum or an
/// activation.
std::unique_ptr<Kernel> with_what_follows(std::unique_ptr<ConvForward> conv, const Tiles& tiles,
                                          std::span<const Operation> run, const Request& request);

// These cover the pooling too, and are null unless its windows are cells.
std::unique_ptr<Kernel> plan_pooled_first_conv(const Tiles& tiles, const Conv& op, const MaxPool& pool,
                                               const Request& request);
std::unique_ptr<Kernel> plan_pooled_winograd_conv(const Tiles& tiles, const Conv& op, const MaxPool& pool,
                                                  const Request& request);

}  // namespace pragmanet::cpu
