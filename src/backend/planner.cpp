#include "backend/planner.hpp"

#include "backend/per_kernel.hpp"
#include "backend/registry.hpp"

namespace pragmanet {
namespace {

/// The last back end is `loops`, which declines nothing.
template <class K, class Ask>
Planned<K> first_offer(const std::vector<std::shared_ptr<Backend>>& backends, Ask ask) {
  Planned<K> planned;
  for (const auto& backend : backends) {
    planned = {ask(*backend), backend.get()};
    if (planned.kernel) break;
  }
  return planned;
}

}  // namespace

Planner::Planner(const std::string& backend, const Device& device, const BackendOptions& options) {
  std::vector<std::string> names{backend};
  if (backend != "loops" && backend != "tuned") names.emplace_back("tuned");
  if (backend != "loops") names.emplace_back("loops");
  for (const std::string& name : names) {
    const std::shared_ptr<Backend> made = make_backend(name, device, options);
    if (made) backends_.push_back(options.map_per_kernel ? map_per_kernel(made, device) : made);
  }
}

Planner::Planner(std::shared_ptr<Backend> preferred, const Device& device)
    : backends_{std::move(preferred), make_backend("loops", device)} {}

Planned<Kernel> Planner::plan(std::span<const Operation> run, const Request& request) const {
  return first_offer<Kernel>(backends_, [&](Backend& backend) { return backend.plan(run, request); });
}

Planned<UpdateKernel> Planner::plan_update(const UpdateRule& rule,
                                           const std::vector<UpdateRange>& ranges) const {
  return first_offer<UpdateKernel>(backends_,
                                   [&](Backend& backend) { return backend.plan_update(rule, ranges); });
}

}  // namespace pragmanet
