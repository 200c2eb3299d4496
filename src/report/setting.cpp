#include "report/setting.hpp"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "cluster/cluster.hpp"
#include "core/json.hpp"
#include "core/text.hpp"
#include "device/host/cores.hpp"
#include "pragmanet/version.hpp"
#include "report/provenance.hpp"

namespace pragmanet {
namespace {

std::vector<std::string> labels_of(const std::vector<Device>& devices) {
  std::vector<std::string> labels;
  labels.reserve(devices.size());
  for (const Device& device : devices) labels.push_back(device.label());
  return labels;
}

bool work_in_turn(const std::vector<Device>& devices) {
  return devices.front().is_host() && devices.size() > 1 &&
         CoreGroup::for_replicas(std::ssize(devices)).empty();
}

}  // namespace

Setting::Setting(const Execution& execution, const Replicas& replicas, std::string data)
    : execution(execution),
      backend(replicas.front().backend().description()),
      slice(replicas.front().slice()),
      data(std::move(data)) {}

std::string Setting::line() const {
  const std::vector<Device>& devices = execution.devices;
  std::string where = devices.front().label();
  if (!devices.front().is_host()) {
    for (const Device& device : std::span(devices).subspan(1)) where += " + " + device.label();
  } else if (devices.size() > 1) {
    where += fmt::format(" as {} replicas {}", devices.size(), work_in_turn(devices) ? "in turn" : "at once");
  }
  if (cluster::place().size > 1) {
    where += fmt::format(" on the first of {} ranks{}", cluster::place().size,
                         execution.link ? " over " + execution.link->name() : "");
  }
  return printable(fmt::format("device: {}, back end: {}, precision: {}, threads: {}, data: {}{}", where,
                               backend, name_of(execution.options.precision), host_threads(), data,
                               execution.inference ? ", inference only" : ""));
}

nlohmann::ordered_json Setting::json() const {
  nlohmann::ordered_json setting{
      {"version", kVersion},
      {"devices", execution.labels.empty() ? labels_of(execution.devices) : execution.labels},
      {"in_turn", work_in_turn(execution.devices)},
      {"ranks", cluster::place().size},
      {"reduce", execution.link ? execution.link->name() : "none"},
      {"backend", backend},
      {"precision", name_of(execution.options.precision)},
      {"threads", host_threads()},
      {"fuse", execution.fuse},
      {"timers", execution.timers},
      {"inference", execution.inference},
      {"map", execution.options.map_per_kernel ? "per-kernel" : "resident"},
      {"launch", Queue::why_not(execution.home(0)).empty() ? "queued" : "standard"},
      {"slice", slice},
      {"data", data}};
  if (execution.on_gpu()) setting["tiles"] = execution.tiles();
  setting.update(provenance(execution.on_gpu()));
  return setting;
}

std::string json_line(const nlohmann::ordered_json& value) { return json_text(value) + '\n'; }

}  // namespace pragmanet
