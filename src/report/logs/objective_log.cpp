#include "report/logs/objective_log.hpp"

#include <fmt/format.h>

#include <cstdio>

#include "core/text.hpp"
#include "train/evaluation.hpp"

namespace pragmanet {

void ObjectiveLog::on_epoch(const EpochEvent& event) {
  const double penalty = event.penalty();
  const auto print = [&](const char* split, double loss, const std::string& metrics, double ms) {
    fmt::print("epoch {}/{} {:<10} objective {:.6f}{}, {:.3f} s\n", event.epoch + 1, event.epochs, split,
               loss + penalty, metrics, ms / 1000);
  };
  print("training", event.loss, "", event.ms);
  if (event.test) print(event.tested_on, event.test->loss, metrics_of(*event.test), event.test_ms);
  if (event.second_test)
    print("test", event.second_test->loss, metrics_of(*event.second_test), event.second_test_ms);
  std::fflush(stdout);
}

std::string ObjectiveLog::metrics_of(const Evaluation& evaluation) const {
  std::string text;
  for (const auto& [ours, name, unit] : metrics_) {
    const double value = evaluation.metric(ours);
    text += unit == "%" ? fmt::format(", {} {:.2f}%", name, 100 * value)
                        : fmt::format(", {} {:.6f}{}", name, value, unit);
  }
  return printable(text);
}

}  // namespace pragmanet
