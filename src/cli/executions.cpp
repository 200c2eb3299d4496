#include "cli/executions.hpp"

#include "backend/planner.hpp"
#include "backend/registry.hpp"
#include "cluster/cluster.hpp"
#include "core/error.hpp"
#include "core/text.hpp"

namespace pragmanet::cli {
namespace {

/// A back end that was asked for by name must be the one that runs.
void require_kernels(const Execution& execution, bool by_name) {
  const Device& device = execution.devices.front();
  const Planner planner(execution.backend, device, execution.options);
  const Backend& backend = planner.preferred();
  if (backend.name() != execution.backend) {
    const std::string lack =
        fmt::format("this program has no {} kernels for {}", execution.backend, device.label());
    if (by_name) throw Error("{}; use --backend {}, and see what 'make config' says", lack, backend.name());
    notice(fmt::format("{}, so {} runs instead", lack, backend.name()));
  }
  const Precision precision = execution.options.precision;
  if (precision != Precision::fp32 &&
      (device.kind != Device::Kind::gpu || backend.arithmetic().precision != precision)) {
    throw Error("{} has no {} on {}; use --precision fp32", backend.name(), name_of(precision),
                device.label());
  }
}

/// Collective. Prints where each rank is, and returns the labels of all their devices.
std::vector<std::string> map_ranks(const std::vector<Device>& devices) {
  const cluster::Place& place = cluster::place();
  if (place.size == 1) return {};
  std::string own;
  for (const Device& device : devices) own += (own.empty() ? "" : "\n") + device.label();
  const std::vector<std::string> ranks = cluster::gather_on_all(own),
                                 hosts = cluster::gather_on_all(place.host + " with " +
                                                                counted(host_threads(), "thread"));
  std::vector<std::string> labels;
  for (int rank = 0; rank < place.size; ++rank) {
    notice(fmt::format("rank {} is on {}: {}", rank, hosts[rank], listed(split(ranks[rank], '\n'))));
    std::ranges::copy(split(ranks[rank], '\n'), std::back_inserter(labels));
  }
  return labels;
}

}  // namespace

void connect_ranks(Execution& execution, const Options& options) {
  if (cluster::place().size == 1) return;
  std::vector<Device> homes(execution.devices.size());
  for (Index i = 0; i < std::ssize(homes); ++i) homes[i] = execution.home(i);
  execution.link = cluster::connect(homes, options.reduction);
}

std::vector<Execution> choose_executions(const Options& options, bool fuse_by_default) {
  const std::vector<Device> devices =
      choose_devices(options.placement, static_cast<int>(options.devices), cluster::place().local_rank);
  const std::vector<std::string> labels = map_ranks(devices);
  std::vector<Execution> executions;
  for (const std::string& backend :
       options.backends.empty() ? std::vector{default_backend()} : options.backends) {
    executions.push_back({.devices = devices,
                          .backend = backend,
                          .options = {options.precision.value_or(Precision::fp32), options.deterministic,
                                      options.map_per_kernel},
                          .fuse = options.fuse.value_or(fuse_by_default),
                          .timers = options.timers,
                          .inference = options.inference,
                          .traced = options.trace.has_value(),
                          .labels = labels});
    require_kernels(executions.back(), !options.backends.empty());
  }
  return executions;
}

void require_image_for_each_device(Index batch, Index devices) {
  devices *= cluster::place().size;
  if (devices > batch) {
    throw UsageError("{} devices cannot share a batch of {}; use fewer devices or larger batches", devices,
                     counted(batch, "image"));
  }
}

}  // namespace pragmanet::cli
