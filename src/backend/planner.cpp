#include "backend/planner.hpp"

#include "backend/adapters/adapters.hpp"
#include "backend/registry.hpp"

namespace pragmanet {

std::unique_ptr<Kernel> Backend::plan_lstm(const Device& device, const Lstm& op, const Request& request,
                                           loops::LstmKernel<float>::Cells cells) {
  using loops::LstmKernel;
  if (request.scalar != Scalar::float32) return nullptr;  // Rounding would build up from step to step.
  auto kernel = std::make_unique<LstmKernel<float>>(
      device, op, request,
      [this](const Operation& product, const Request& its) { return plan({&product, 1}, its); },
      [this] { wait(); },
      cells && !op.gives_cell ? std::move(cells) : LstmKernel<float>::plain_cells(device.id));
  return kernel->has_all_products() ? std::move(kernel) : nullptr;
}

std::unique_ptr<Kernel> Backend::plan_transposed(int device, const TransposedConv& op,
                                                 const Request& request) {
  if (request.scalar != Scalar::float32) return nullptr;
  auto kernel = std::make_unique<loops::TransposedConvKernel<float>>(
      device, op, request,
      [this](const Operation& conv, const Request& its) { return plan({&conv, 1}, its); },
      [this] { wait(); });
  return kernel->has_convolution() ? std::move(kernel) : nullptr;
}

Planner::Planner(const std::string& backend, const Device& device, const BackendOptions& options)
    : home_(options.map_per_kernel ? host_device().id : device.id) {
  std::vector<std::string> names{backend};
  if (backend != "loops" && backend != "tuned") names.emplace_back("tuned");
  if (backend != "loops") names.emplace_back("loops");
  for (const std::string& name : names) {
    const std::shared_ptr<Backend> made = make_backend(name, device, options);
    if (made) backends_.push_back(options.map_per_kernel ? map_per_kernel(made, device) : made);
  }
}

Planner::Planner(std::shared_ptr<Backend> preferred, const Device& device)
    : backends_{std::move(preferred), make_backend("loops", device)}, home_(device.id) {}

Planned<> Planner::plan(std::span<const Operation> run, Request request,
                        std::span<const Scalar> given) const {
  const auto ask = [&](Backend& backend) {
    return backend.arithmetic().stores(request.scalar) ? plan_converting(backend, run, request, given, home_)
                                                       : nullptr;
  };
  Planned<> planned = first_offer(ask);
  if (!planned.kernel) {
    request.scalar = widened(request.scalar);
    planned = first_offer(ask);
  }
  planned.scalar = request.scalar;
  return planned;
}

}  // namespace pragmanet
