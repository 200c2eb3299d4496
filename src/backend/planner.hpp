#pragma once

#include <memory>
#include <string>
#include <vector>

#include "backend/backend.hpp"
#include "device/queue.hpp"

namespace pragmanet {

/// A kernel and the back end that gave it.
template <class K = std::unique_ptr<Kernel>>
struct Planned {
  K kernel;
  Backend* backend = nullptr;
  Scalar scalar = Scalar::float32;  ///< Of a layer's outputs.
};

/// Runs a back end's kernels as a step would, and waits for them.
template <class Work>
void run_to_completion(Backend& backend, const Device& device, const Work& work) {
  if (backend.can_queue()) {
    run_queued(device, work);
  } else {
    work();
  }
  backend.wait();
}

/// Asks back ends in order of preference, until one takes the work.
class Planner {
 public:
  /// The named back end, then `tuned`, then `loops`, leaving out any that can't run on the device.
  Planner(const std::string& backend, const Device& device, const BackendOptions& options);

  /// `preferred`, then `loops`.
  Planner(std::shared_ptr<Backend> preferred, const Device& device);

  /// What no back end has in bfloat16 is planned in float32. Inputs whose types are `given` are converted to
  /// the kernel's.
  Planned<> plan(std::span<const Operation> run, Request request, std::span<const Scalar> given = {}) const;

  /// For any other kind of kernel: `first_offer(&Backend::plan_gather)`. The last back end, `loops`, declines
  /// none.
  template <class Ask>
  auto first_offer(const Ask& ask) const {
    Planned<std::invoke_result_t<Ask, Backend&>> planned;
    for (auto backend = backends_.begin(); !planned.kernel && backend != backends_.end(); ++backend)
      planned = {std::invoke(ask, **backend), backend->get()};
    return planned;
  }

  Planned<UpdateKernel> plan_update(const UpdateRule& rule, const std::vector<UpdateRange>& ranges) const {
    return first_offer([&](Backend& backend) { return backend.plan_update(rule, ranges); });
  }

  const Backend& preferred() const { return *backends_.front(); }

  /// The device on which tensors lie between kernels.
  int home() const { return home_; }

 private:
  std::vector<std::shared_ptr<Backend>> backends_;
  int home_;
};

}  // namespace pragmanet
