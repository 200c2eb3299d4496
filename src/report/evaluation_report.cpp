#include "report/evaluation_report.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "core/text.hpp"
#include "device/host.hpp"
#include "report/table.hpp"

namespace pragmanet {

void print_accuracy(const Evaluation& evaluation) {
  fmt::print("test accuracy: {:.2f}% ({} of {}), test loss: {:.6f}\n", 100 * evaluation.accuracy(),
             evaluation.correct, evaluation.images(), evaluation.loss);
}

Confusion confusion_of(const Evaluation& evaluation, const Images& images, Index classes) {
  require_host_memory(1.0 * classes * bytes_of<Index>(classes),
                      "a confusion matrix of " + counted(classes, "class"));
  Confusion confusion(classes, std::vector<Index>(classes));
  for (Index n = 0; n < images.size(); ++n) ++confusion[images.labels[n]][evaluation.predicted[n]];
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
