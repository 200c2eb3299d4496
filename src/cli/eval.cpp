#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "cli/choices.hpp"
#include "cli/commands.hpp"
#include "cli/executions.hpp"
#include "report/evaluation_report.hpp"
#include "report/setting.hpp"

namespace pragmanet::cli {

void run_eval(const Options& options) {
  const auto [model, class_names, weights] = load_trained_model(options);
  const Execution execution = choose_execution(options);
  DataRequest request = data_request(options, model);
  request.train = 0;
  request.class_names = class_names;
  request.outputs = model.outputs();
  const DataSet data = load_data(request);

  Replicas replicas(model, execution,
                    {.inference = std::min(data.test.count, options.batch.value_or(data.test.count)),
                     .data_bytes = data.test.resident_bytes()});
  replicas.set_weights(weights);
  const Evaluation evaluation = evaluate(replicas, data.test);
  const Confusion confusion =
      model.classifies() ? confusion_of(evaluation, data.test, model.outputs()) : Confusion{};
  const Setting setting(execution, replicas, data.name);
  if (options.json) {
    nlohmann::ordered_json result{{"format_version", 1},
                                  {"model", model.name},
                                  {"images", evaluation.samples},
                                  {"loss", evaluation.loss}};
    for (const auto& [metric, value] : evaluation.metrics) result[metric] = value;
    if (model.classifies()) result.update({{"classes", class_names}, {"confusion", confusion}});
    result.update(setting.json());
    fmt::print("{}", json_line(result));
    return;
  }
  fmt::print("{}\n", setting.line());
  print_test(evaluation);
  if (model.classifies()) print_confusion(confusion, class_names);
}

}  // namespace pragmanet::cli
