#include "report/profiling/step_times.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "report/table.hpp"

namespace pragmanet {
namespace {

/// For each layer, the name of the shortest run round it that no back end's kernel reaches out of.
std::vector<std::string> group_names(const Graph& graph, const std::vector<Contender>& contenders) {
  const Index layers = std::ssize(graph.layers());
  std::vector<bool> joins_next(layers);
  for (const Contender& contender : contenders) {
    for (const KernelTime& kernel : contender.times->kernels()) {
      for (Index i = kernel.layers.begin; i + 1 < kernel.layers.end; ++i) joins_next[i] = true;
    }
  }
  std::vector<std::string> names;
  std::string name;
  for (Index i = 0; i < layers; ++i) {
    name += (name.empty() ? "" : "+") + graph.layers()[i].name;
    if (!joins_next[i]) names.resize(i + 1, std::exchange(name, ""));
  }
  return names;
}

struct ComparedRow {
  std::string name, pass;
  std::vector<double> ms;
};

}  // namespace

void print_side_by_side(const Graph& graph, const std::vector<Contender>& contenders) {
  const std::vector<std::string> groups = group_names(graph, contenders);
  std::vector<ComparedRow> rows;
  ComparedRow whole{"step", "all"};
  for (std::size_t i = 0; i < contenders.size(); ++i) {
    for (const KernelTime& kernel : contenders[i].times->kernels()) {
      // Back ends divide the backward pass between its two timers in different ways.
      const bool backward = kernel.pass == Pass::weight_gradient || kernel.pass == Pass::data_gradient;
      const ComparedRow key{kernel.layers.size() > 0 ? groups[kernel.layers.begin] : kernel.name,
                            std::string(backward ? "backward" : name_of(kernel.pass)),
                            std::vector<double>(contenders.size())};
      auto row = std::ranges::find_if(
          rows, [&](const ComparedRow& old) { return old.name == key.name && old.pass == key.pass; });
      if (row == rows.end()) row = rows.insert(row, key);
      row->ms[i] += kernel.ms.median;
    }
    whole.ms.push_back(estimate(contenders[i].times->step_ms()).median);
  }
  rows.push_back(whole);

  Table::Row heading{"layer", "pass"};
  for (const Contender& contender : contenders) heading.push_back(contender.backend + " ms");
  for (const Contender& contender : std::span(contenders).subspan(1))
    heading.push_back(contenders.front().backend + " / " + contender.backend);
  Table table(heading, 2);
  for (const ComparedRow& row : rows) {
    Table::Row cells{row.name, row.pass};
    for (const double ms : row.ms) cells.push_back(fmt::format("{:.3f}", ms));
    for (const double ms : std::span(row.ms).subspan(1))
      cells.push_back(fmt::format("{:.2f}x", row.ms.front() / ms));
    table.add(cells);
  }
  table.print();
}

}  // namespace pragmanet
