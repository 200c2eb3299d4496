#pragma once

#include <memory>
#include <string>
#include <vector>

#include "backend/backend.hpp"
#include "device/device.hpp"

namespace pragmanet {

/// A kernel and the back end that gave it.
template <class K>
struct Planned {
  std::unique_ptr<K> kernel;
  Backend* backend = nullptr;
};

/// Asks back ends in order of preference, until one takes the work.
class Planner {
 public:
  /// The named back end, then `tuned`, then `loops`, leaving out any that can't run on the device.
  Planner(const std::string& backend, const Device& device, const BackendOptions& options);

  /// `preferred`, then `loops`.
  Planner(std::shared_ptr<Backend> preferred, const Device& device);

  Planned<Kernel> plan(std::span<const Operation> run, const Request& request) const;
  Planned<UpdateKernel> plan_update(const UpdateRule& rule, const std::vector<UpdateRange>& ranges) const;

  const Backend& preferred() const { return *backends_.front(); }

 private:
  std::vector<std::shared_ptr<Backend>> backends_;
};

}  // namespace pragmanet
