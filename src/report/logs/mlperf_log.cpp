#include "report/logs/mlperf_log.hpp"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "report/setting.hpp"
#include "train/evaluation.hpp"

namespace pragmanet {
namespace {

using Json = nlohmann::ordered_json;

void print(const std::string& key, const Json& value = nullptr, const Json& metadata = Json::object()) {
  const char* type = key.ends_with("_start")  ? "INTERVAL_START"
                     : key.ends_with("_stop") ? "INTERVAL_END"
                                              : "POINT_IN_TIME";
  const auto now = std::chrono::system_clock::now().time_since_epoch();
  fmt::print(":::MLLOG {}", json_line({{"namespace", ""},
                                       {"time_ms", now / std::chrono::milliseconds(1)},
                                       {"event_type", type},
                                       {"key", key},
                                       {"value", value},
                                       {"metadata", metadata}}));
  std::fflush(stdout);
}

}  // namespace

MlperfLog::MlperfLog() { print("init_start"); }

void MlperfLog::begin(const Model& model, Index train_samples, Index test_samples) {
  const Recipe& recipe = model.recipe;
  metric_ = recipe.target ? recipe.target->metric : metric_names(model.graph).front();
  print("submission_benchmark", model.name);
  print("seed", recipe.seed);
  print("global_batch_size", recipe.batch);
  print("train_samples", train_samples);
  print("eval_samples", test_samples);
  print("opt_name", name_of(recipe.rule.method));
  print("opt_base_learning_rate", recipe.peak_rate());
  print("opt_learning_rate_warmup_epochs", recipe.warm_up);
  print("opt_weight_decay", recipe.decay);
  print("init_stop");
  print("run_start");
}

void MlperfLog::before_epoch(Index epoch) { print("epoch_start", nullptr, {{"epoch_num", epoch + 1}}); }

void MlperfLog::on_epoch(const EpochEvent& event) {
  const Json epoch{{"epoch_num", event.epoch + 1}};
  if (event.test)
    print(metric_ == "mae" ? "eval_error" : "eval_" + metric_, event.test->metric(metric_), epoch);
  print("epoch_stop", nullptr, epoch);
  if (event.reached_target || event.epoch + 1 == event.epochs)
    print("run_stop", nullptr, {{"status", event.reached_target ? "success" : "aborted"}});
}

}  // namespace pragmanet
