#include "train/replicas/other_ranks.hpp"

#include <nlohmann/json.hpp>

#include "cluster/cluster.hpp"

namespace pragmanet {
namespace {

using Json = nlohmann::json;

/// Timers go as bytes, since rank 0 reads every rank's at every step.
struct Reading {
  double ms, device_ms, skipped;
  Index calls, shortcut;
};

}  // namespace

OtherRanks::OtherRanks(bool with_tracks) : with_tracks_(with_tracks) {
  // All leave a collective at nearly the same moment. Ranks on one host share its clock.
  const bool beside_root = cluster::gather_on_all(cluster::place().host).front() == cluster::place().host;
  const Index now = now_ns(), at_root = cluster::each_ranks(now).front();
  if (!beside_root) clock_offset_ = at_root - now;
}

std::string OtherRanks::pack(const StepResult& result) const {
  const auto spans = [&](const Track& track) {
    Json list = Json::array();
    for (const Span& span : std::span(track).first(with_tracks_ ? track.size() : 0))
      list.push_back(
          {span.name, span.kind, span.bytes, span.ns.begin + clock_offset_, span.ns.end + clock_offset_});
    return list;
  };
  Json devices = Json::array();
  for (const DeviceStep& device : result.devices) {
    std::vector<Reading> readings;
    readings.reserve(device.timers.size());
    for (const Timer& timer : device.timers)
      readings.push_back(
          {timer.ms, timer.device_ms, timer.skipped, timer.calls, static_cast<Index>(timer.shortcut)});
    const std::string_view bytes = cluster::bytes_in(std::span(readings));
    devices.push_back({device.images, device.ms, device.bytes_moved,
                       Json::binary({bytes.begin(), bytes.end()}), spans(device.track)});
  }
  const RankStep& rank = result.ranks.front();
  std::string packed;
  Json::to_cbor(
      {devices, rank.ns.begin + clock_offset_, rank.ns.end + clock_offset_, rank.waited_ms, spans(rank.link)},
      packed);
  return packed;
}

void OtherRanks::unpack(const std::string& packed, StepResult& result) {
  const auto track = [&](const Json& list) {
    Track spans;
    for (const Json& span : list)
      spans.push_back({span_names_.insert(span[0].get<std::string>()).first->c_str(),
                       span[1],
                       span[2],
                       {span[3], span[4]}});
    return spans;
  };
  const Json rank = Json::from_cbor(packed);
  for (const Json& device : rank[0]) {
    const Json::binary_t& bytes = device[3].get_binary();
    const auto readings = cluster::values_in<Reading>({{bytes.begin(), bytes.end()}});
    const std::span<const Timer> alike = result.devices.front().timers;
    if (timers_.size() <= result.devices.size())
      timers_.resize(result.devices.size() + 1, {alike.begin(), alike.end()});
    std::vector<Timer>& timers = timers_[result.devices.size()];
    for (std::size_t i = 0; i < timers.size(); ++i) {
      timers[i].ms = readings[i].ms;
      timers[i].device_ms = readings[i].device_ms;
      timers[i].skipped = readings[i].skipped;
      timers[i].calls = readings[i].calls;
      timers[i].shortcut = static_cast<Shortcut>(readings[i].shortcut);
    }
    result.devices.push_back(
        {device[0], device[1], timers, track(device[4]), device[2], std::ssize(result.ranks)});
  }
  result.ranks.push_back({{rank[1], rank[2]}, rank[3], track(rank[4])});
}

void OtherRanks::add_to(StepResult& result) {
  const std::vector<std::string> ranks =
      cluster::gather_on_root(cluster::place().is_root() ? "" : pack(result));
  for (std::size_t rank = 1; rank < ranks.size(); ++rank) unpack(ranks[rank], result);
}

}  // namespace pragmanet
