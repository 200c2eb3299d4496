// The kernels that the back end in this folder chooses from. They queue their work on the library's stream.
#pragma once

#include "backend/cudnn/library.hpp"

namespace pragmanet::cudnn {

/// Null if cuDNN has no algorithm for one of the passes, or none at this precision.
std::unique_ptr<Kernel> plan_kernel(const Library& library, const Conv& op, const Request& request);

std::unique_ptr<Kernel> plan_kernel(const Library& library, const Dense& op, const Request& request);
std::unique_ptr<Kernel> plan_kernel(const Library& library, const MaxPool& op, const Request& request);
std::unique_ptr<Kernel> plan_kernel(const Library& library, const Relu& op, const Request& request);
std::unique_ptr<Kernel> plan_kernel(const Library& library, const SoftmaxLoss& op, const Request& request);

}  // namespace pragmanet::cudnn
