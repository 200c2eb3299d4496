#include "report/logs/evaluation_report.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "core/text.hpp"
#include "device/host/host.hpp"
#include "report/table.hpp"

namespace pragmanet {

namespace {

std::string figure(const std::string& metric, double value) {
  if (metric == "accuracy" || metric == "top5")
    return fmt::format("{} {:.2f}%", metric == "top5" ? "top-5" : metric, 100 * value);
  return fmt::format("{} {:.4f}", metric == "mae" ? "mean absolute error" : "Pearson's r", value);
}

}  // namespace

std::string summary_of(const Evaluation& evaluation) {
  std::string text = fmt::format("loss {:.4f}", evaluation.loss);
  for (const auto& [metric, value] : evaluation.metrics) text += ", " + figure(metric, value);
  return text;
}

void print_test(const Evaluation& evaluation) {
  std::string others;
  for (const auto& [metric, value] : evaluation.metrics) {
    if (metric != "accuracy") {
      others += ", " + figure(metric, value);
    } else {
      fmt::print("test accuracy: {:.2f}% ({:.0f} of {}), ", 100 * value, value * evaluation.samples,
                 evaluation.samples);
    }
  }
  fmt::print("test loss: {:.6f}{}\n", evaluation.loss, others);
}

Confusion confusion_of(const Evaluation& evaluation, const Samples& images, Index classes) {
  require_host_memory(1.0 * classes * bytes_of<Index>(classes),
                      "a confusion matrix of " + counted(classes, "class"));
  Confusion confusion(classes, std::vector<Index>(classes));
  for (Index n = 0; n < images.count; ++n) ++confusion[images.labels[n]][evaluation.predicted[n]];
  return confusion;
}

void print_confusion(const Confusion& confusion, const std::vector<std::string>& class_names) {
  constexpr std::size_t kWidest = 30;
  const bool whole = confusion.size() <= kWidest;
  Table::Row heading{"", "class"};
  for (std::size_t c = 0; whole && c < confusion.size(); ++c) heading.push_back(fmt::format("#{}", c));
  if (!whole) heading.emplace_back("most often mistaken for");
  heading.emplace_back("correct");

  Table table(heading, whole ? 2 : 3);
  for (std::size_t c = 0; c < confusion.size(); ++c) {
    std::vector<Index> counts = confusion[c];
    const Index total = std::reduce(counts.begin(), counts.end());
    Table::Row row{fmt::format("#{}", c), class_names[c]};
    if (whole) {
      for (const Index count : counts) row.push_back(std::to_string(count));
    } else {
      counts[c] = 0;
      const auto worst = std::ranges::max_element(counts);
      row.push_back(*worst > 0 ? fmt::format("{} ({})", class_names[worst - counts.begin()], *worst) : "");
    }
    row.push_back(total > 0 ? fmt::format("{:.1f}%", 100.0 * confusion[c][c] / total) : "-");
    table.add(row);
  }
  if (whole) fmt::print("confusion matrix (a row is the true class, a column the predicted one):\n");
  table.print();
}

}  // namespace pragmanet
