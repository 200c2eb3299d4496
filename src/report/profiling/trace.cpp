#include "report/profiling/trace.hpp"

#include <array>
#include <fstream>
#include <nlohmann/json.hpp>

#include "core/error.hpp"
#include "core/json.hpp"
#include "core/text.hpp"
#include "report/provenance.hpp"

namespace pragmanet {
namespace {

using Json = nlohmann::ordered_json;

constexpr std::string_view kHead = R"({"otherData":{"producer":"pragmanet",)";
constexpr std::string_view kTail = "\n]}\n";

Path unless_precious(Path path) {
  std::string start(kHead.size(), '\0');
  if (std::error_code missing;
      std::filesystem::is_regular_file(path, missing) && !std::filesystem::is_empty(path)) {
    std::ifstream(path).read(start.data(), std::ssize(start));
    if (start != kHead)
      throw Error("{} exists and is not one of our traces; give --trace another name", path.string());
  }
  return path;
}

std::string naming(const char* what, Index rank, Index track, const std::string& name) {
  return json_text<Json>(
      {{"ph", "M"}, {"name", what}, {"pid", rank}, {"tid", track + 1}, {"args", {{"name", name}}}});
}

}  // namespace

Trace::Trace(const Path& path, const std::vector<std::vector<std::string>>& tracks, Index largest_file)
    : path_(path), file_(unless_precious(path)), room_(largest_file - std::ssize(kTail)) {
  Json about{{"format_version", 1}, {"origin_ns", origin_ns_}};
  about.update(provenance(false));
  std::string text = fmt::format("{}{},\"traceEvents\":[", kHead, json_text(about).substr(1));
  for (Index rank = 0; rank < std::ssize(tracks); ++rank) {
    text += (rank == 0 ? "\n" : ",\n") + naming("process_name", rank, 0, fmt::format("rank {}", rank));
    for (Index track = 0; track < std::ssize(tracks[rank]); ++track)
      text += ",\n" + naming("thread_name", rank, track, tracks[rank][track]);
  }
  append(text);
}

void Trace::add(Index step, const StepResult& result, Index first_track) {
  if (room_ < 0) return;
  std::string events;
  Index rank = 0, track = 0;
  // Microseconds with three decimals are whole nanoseconds, so rounding never breaks the nesting.
  const auto add_span = [&](const Span& span, const std::string& arguments) {
    constexpr std::array kCategories{"step", "phase", "kernel", "transfer"};
    // Another host's clock is known only nearly, and could put a span before the origin.
    const Index start = std::max<Index>(span.ns.begin - origin_ns_, 0),
                length = std::max<Index>(span.ns.end - origin_ns_, 0) - start;
    events += fmt::format(
        ",\n"
        R"({{"ph":"X","cat":"{}","name":{},"pid":{},"tid":{},"ts":{}.{:03},"dur":{}.{:03}{}}})",
        kCategories.at(static_cast<std::size_t>(span.kind)), json_text<Json>(span.name), rank,
        first_track + track + 1, start / 1000, start % 1000, length / 1000, length % 1000, arguments);
  };
  const auto add_track = [&](const Track& spans) {
    for (const Span& span : spans)
      add_span(span, span.bytes > 0 ? fmt::format(R"(,"args":{{"bytes":{}}})", span.bytes) : "");
  };
  const Index each = std::ssize(result.devices) / std::max<Index>(std::ssize(result.ranks), 1);
  for (const DeviceStep& device : result.devices) {
    add_span({"step", Span::Kind::step, 0, result.ranks.empty() ? result.ns : result.ranks[rank].ns},
             fmt::format(R"(,"args":{{"step":{},"images":{}}})", step, device.images));
    add_track(device.track);
    if (++track < each || result.ranks.empty()) continue;
    add_track(result.ranks[rank].link);
    ++rank, track = 0;
  }
  if (std::ssize(events) <= room_) return append(events);
  room_ = -1;
  notice(fmt::format("{} is full, and ends before step {}; choose other steps with --profile-steps",
                     path_.string(), step));
}

void Trace::append(const std::string& events) {
  file_.write(events + std::string(kTail));
  file_.step_back(std::ssize(kTail));
  room_ -= std::ssize(events);
}

}  // namespace pragmanet
