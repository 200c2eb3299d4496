#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "cli/options.hpp"
#include "data/classes.hpp"
#include "report/logs/evaluation_report.hpp"
#include "report/setting.hpp"
#include "run/placement.hpp"
#include "run/predictor.hpp"

namespace pragmanet::cli {

void run_eval(const Options& options) {
  TrainedModel trained = load_trained_model(options);
  const Execution execution = choose_execution(options);
  Predictor predictor(std::move(trained), execution, options.recipe.batch);
  const auto& [model, class_names, weights] = predictor.trained();
  const DataSet data = load_test_data(options, model, class_names);
  const Evaluation evaluation = predictor.evaluate(data.test);
  const Confusion confusion =
      model.classifies() ? confusion_of(evaluation, data.test, model.outputs()) : evaluation.pixels;
  const std::vector<std::string> names =
      model.segments() ? numbered_classes(model.head_width()) : class_names;
  const Setting setting(execution, predictor.replicas(), data.name);
  if (options.json) {
    nlohmann::ordered_json result{{"format_version", 1},
                                  {"model", model.name},
                                  {"images", evaluation.samples},
                                  {"loss", evaluation.loss}};
    for (const auto& [metric, value] : evaluation.metrics) result[metric] = value;
    if (model.has_classes()) result["classes"] = names;
    if (!confusion.empty()) result["confusion"] = confusion;
    for (std::size_t c = 0; c < std::max(confusion.size(), evaluation.tags.size()); ++c) {
      const auto [right, actual, predicted] = model.tags() ? evaluation.tags[c] : ClassCounts(confusion, c);
      if (actual == 0) continue;
      result["by_class"].push_back({{"class", names[c]},
                                    {"count", actual},
                                    {"precision", 1.0 * right / std::max<Index>(predicted, 1)},
                                    {"recall", 1.0 * right / actual}});
    }
    result.update(setting.json());
    fmt::print("{}", json_line(result));
    return;
  }
  fmt::print("{}\n", setting.line());
  print_test(evaluation);
  if (model.tags()) print_tags(evaluation.tags, names);
  if (!confusion.empty()) print_confusion(confusion, names, model.segments());
}

}  // namespace pragmanet::cli
