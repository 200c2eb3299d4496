#include "run/placement.hpp"

#include "backend/planner.hpp"
#include "backend/registry.hpp"
#include "cluster/cluster.hpp"
#include "core/error.hpp"
#include "core/text.hpp"
#include "run/tile_cache.hpp"

namespace pragmanet::run {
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
  if (precision != Precision::fp32 && ((device.kind != Device::Kind::gpu && !device.is_host()) ||
                                       backend.arithmetic().precision != precision)) {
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

void connect_ranks(Execution& execution, const Settings& settings) {
  if (cluster::place().size == 1) return;
  std::vector<Device> homes(execution.devices.size());
  for (Index i = 0; i < std::ssize(homes); ++i) homes[i] = execution.home(i);
  execution.link = cluster::connect(homes, settings.placement.reduction);
}

std::vector<Execution> choose_executions(const Settings& settings, bool fuse_by_default) {
  const std::vector<Device> devices = choose_devices(
      settings.placement.on, static_cast<int>(settings.placement.devices), cluster::place().local_rank);
  const std::vector<std::string> labels = map_ranks(devices);
  const std::shared_ptr<Tuning> tuning = tuning_for(devices.front(), settings.placement.deterministic);
  std::vector<Execution> executions;
  for (const std::string& backend :
       settings.placement.backends.empty() ? std::vector{default_backend()} : settings.placement.backends) {
    executions.push_back(
        {.devices = devices,
         .backend = backend,
         .options = {settings.placement.precision.value_or(Precision::fp32), settings.placement.deterministic,
                     settings.placement.map_per_kernel, tuning},
         .fuse = settings.placement.fuse.value_or(fuse_by_default),
         .timers = settings.placement.timers,
         .inference = settings.placement.inference,
         .traced = settings.output.trace.has_value(),
         .labels = labels});
    require_kernels(executions.back(), !settings.placement.backends.empty());
  }
  return executions;
}

Execution choose_execution(const Settings& settings, bool fuse_by_default) {
  if (settings.placement.backends.size() > 1) throw UsageError("only bench and check take several back ends");
  return choose_executions(settings, fuse_by_default).front();
}

void require_image_for_each_device(Index batch, Index devices) {
  devices *= cluster::place().size;
  if (devices > batch) {
    throw UsageError("{} devices cannot share a batch of {}; use fewer devices or larger batches", devices,
                     counted(batch, "image"));
  }
}

}  // namespace pragmanet::run
