// The kernels that the back end in this folder chooses from.
#pragma once

#include <memory>

#include "backend/kernel.hpp"
#include "backend/tuned/cpu/tiles.hpp"

namespace pragmanet::cpu {

std::unique_ptr<Kernel> plan_kernel(const Tiles& tiles, const Dense& op, const Request& request);
std::unique_ptr<Kernel> plan_kernel(const Tiles& tiles, const AveragePool& op, const Request& request);
std::unique_ptr<Kernel> plan_kernel(const Tiles& tiles, const Activate& op, const Request& request);
std::unique_ptr<Kernel> plan_kernel(const Tiles& tiles, const Rescale& op, const Request& request);
std::unique_ptr<Kernel> plan_kernel(const Tiles& tiles, const Multiply& op, const Request& request);
std::unique_ptr<Kernel> plan_kernel(const Tiles& tiles, const BatchNorm& op, const Request& request);
std::unique_ptr<Kernel> plan_kernel(const Tiles& tiles, const Join& op, const Request& request);
std::unique_ptr<Kernel> plan_kernel(const Tiles& tiles, const Concat& op, const Request& request);
std::unique_ptr<Kernel> plan_kernel(const Tiles& tiles, const Embedding& op, const Request& request);

/// Null if the window has more elements than a Winner can count.
std::unique_ptr<Kernel> plan_kernel(const Tiles& tiles, const MaxPool& op, const Request& request);

/// Null unless beta is 0.75, which two square roots give.
std::unique_ptr<Kernel> plan_kernel(const Tiles& tiles, const Lrn& op, const Request& request);

std::unique_ptr<UpdateKernel> plan_update(const UpdateRule& rule, const std::vector<UpdateRange>& ranges);

/// Any convolution, with all three passes as matrix products.
std::unique_ptr<Kernel> plan_conv(const Tiles& tiles, const Conv& op, const Request& request);

/// Null unless each channel has one filter of its own.
std::unique_ptr<Kernel> plan_depthwise_conv(const Tiles& tiles, const Conv& op, const Request& request);

/// For a first layer of few channels; null for any other.
std::unique_ptr<Kernel> plan_thin_conv(const Tiles& tiles, const Conv& op, const Request& request);

/// For a convolution whose output gradient is mostly zeros; null if its shape wouldn't gain.
std::unique_ptr<Kernel> plan_sparse_conv(const Tiles& tiles, const Conv& op, const Request& request);

}  // namespace pragmanet::cpu
