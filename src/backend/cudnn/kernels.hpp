// The kernels that the back end in this folder chooses from. They queue their work on the library's stream.
#pragma once

#include "backend/cudnn/library.hpp"

namespace pragmanet::cudnn {

// Each is null for a setting that cuDNN lacks.
std::unique_ptr<Kernel> plan_kernel(const Library& library, const Conv& op, const Request& request);
std::unique_ptr<Kernel> plan_kernel(const Library& library, const Dense& op, const Request& request);
std::unique_ptr<Kernel> plan_kernel(const Library& library, const MaxPool& op, const Request& request);
std::unique_ptr<Kernel> plan_kernel(const Library& library, const AveragePool& op, const Request& request);
std::unique_ptr<Kernel> plan_kernel(const Library& library, const Activate& op, const Request& request);
std::unique_ptr<Kernel> plan_kernel(const Library& library, const Lrn& op, const Request& request);
std::unique_ptr<Kernel> plan_kernel(const Library& library, const BatchNorm& op, const Request& request);
std::unique_ptr<Kernel> plan_kernel(const Library& library, const SoftmaxLoss& op, const Request& request);

}  // namespace pragmanet::cudnn
