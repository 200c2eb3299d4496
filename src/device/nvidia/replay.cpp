#include "device/nvidia/replay.hpp"

#include <span>

namespace pragmanet::nvidia {
namespace {

Handle capture_graph(const Card& card, std::span<const Command> commands) {
  constexpr int kThisThreadOnly = 1;
  void *captured = nullptr, *graph = nullptr;
  DRIVER(cuStreamBeginCapture_v2, card.stream(), kThisThreadOnly);
  try {
    for (const Command& command : commands) command.issue(command);
  } catch (...) {
    DRIVER_STATUS(cuStreamEndCapture, card.stream(), &captured);
    throw;
  }
  DRIVER(cuStreamEndCapture, card.stream(), &captured);
  const Handle recipe(captured, [](void* own) { DRIVER_STATUS(cuGraphDestroy, own); });
  DRIVER(cuGraphInstantiate_v2, &graph, captured, nullptr, nullptr, std::size_t{0});
  return {graph, [](void* own) { DRIVER_STATUS(cuGraphExecDestroy, own); }};
}

}  // namespace

bool Replay::compare(const std::vector<Command>& commands) {
  if (entries_.size() != commands.size()) {
    entries_.clear();
    for (const Command& command : commands) entries_.push_back({command.words, command.words.empty()});
    return false;
  }
  bool steady = true;
  for (std::size_t i = 0; i < commands.size(); ++i) {
    if (entries_[i].varies || entries_[i].words == commands[i].words) continue;
    entries_[i].varies = true;
    steady = false;
  }
  if (steady) return true;
  for (Entry& entry : entries_) entry.graph = nullptr;
  return false;
}

void Replay::issue(const Card& card, const std::vector<Command>& commands) {
  const bool steady = compare(commands);
  for (std::size_t first = 0, end = 0; first < commands.size(); first = end) {
    for (end = first; steady && end < commands.size() && !entries_[end].varies;) ++end;
    if (end - first < 2) {
      commands[first].issue(commands[first]);
      end = first + 1;
      continue;
    }
    Handle& graph = entries_[first].graph;
    if (!graph) graph = capture_graph(card, std::span(commands).subspan(first, end - first));
    DRIVER(cuGraphLaunch, graph.get(), card.stream());
  }
}

}  // namespace pragmanet::nvidia
