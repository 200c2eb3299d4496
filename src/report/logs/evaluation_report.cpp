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
  if (metric == "mean_iou" || metric == "pixel_accuracy")
    return fmt::format("{} {:.2f}%", metric == "mean_iou" ? "mean IoU" : "pixel accuracy", 100 * value);
  if (metric == "mean_ap" || metric == "f1")
    return fmt::format("{} {:.2f}%", metric == "f1" ? "F1" : "mean average precision", 100 * value);
  if (metric == "accuracy" || metric == "top5")
    return fmt::format("{} {:.2f}%", metric == "top5" ? "top-5" : metric, 100 * value);
  return fmt::format("{} {:.4f}", metric == "mae" ? "mean absolute error" : "Pearson's r", value);
}

std::string percentage(Index part, Index all) {
  return all > 0 ? fmt::format("{:.1f}%", 100.0 * part / all) : "-";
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

void print_tags(const std::vector<ClassCounts>& tags, const std::vector<std::string>& class_names) {
  Table table({"class", "samples", "precision", "recall"}, 1);
  for (std::size_t c = 0; c < tags.size(); ++c) {
    const auto [right, actual, predicted] = tags[c];
    if (tags[c].is_present())
      table.add(
          {class_names[c], std::to_string(actual), percentage(right, predicted), percentage(right, actual)});
  }
  table.print();
}

void print_confusion(const Confusion& confusion, const std::vector<std::string>& class_names,
                     bool of_pixels) {
  constexpr std::size_t kWidest = 30;
  std::vector<std::size_t> present, shown;  // Among many classes, a row is for one that has samples.
  for (std::size_t c = 0; c < confusion.size(); ++c) {
    const ClassCounts counts(confusion, c);
    if (counts.is_present() || confusion.size() <= kWidest) present.push_back(c);
    if (counts.actual > 0 || confusion.size() <= kWidest) shown.push_back(c);
  }
  const bool whole = present.size() <= kWidest;
  Table::Row heading{"", "class"};
  for (std::size_t i = 0; whole && i < present.size(); ++i) heading.push_back(fmt::format("#{}", present[i]));
  if (!whole) heading.emplace_back("most often mistaken for");
  heading.insert(heading.end(), {"precision", "recall"});
  if (of_pixels) heading.emplace_back("IoU");

  Table table(heading, whole ? 2 : 3);
  for (const std::size_t c : shown) {
    std::vector<Index> counts = confusion[c];
    Table::Row row{fmt::format("#{}", c), class_names[c]};
    if (whole) {
      for (const std::size_t other : present) row.push_back(std::to_string(counts[other]));
    } else {
      counts[c] = 0;
      const auto worst = std::ranges::max_element(counts);
      row.push_back(*worst > 0 ? fmt::format("{} ({})", class_names[worst - counts.begin()], *worst) : "");
    }
    const auto [right, actual, predicted] = ClassCounts(confusion, c);
    row.insert(row.end(), {percentage(right, predicted), percentage(right, actual)});
    if (of_pixels) row.push_back(percentage(right, actual + predicted - right));
    table.add(row);
  }
  if (whole) fmt::print("confusion matrix (a row is the true class, a column the predicted one):\n");
  table.print();
}

}  // namespace pragmanet
