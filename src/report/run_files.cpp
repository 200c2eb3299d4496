#include "report/run_files.hpp"

#include <array>
#include <ctime>
#include <nlohmann/json.hpp>

#include "core/error.hpp"
#include "core/text.hpp"
#include "io/weights_file.hpp"

namespace pragmanet {
namespace {

constexpr int kMetricsVersion = 1;
constexpr int kTimersVersion = 1;
constexpr const char* kMetricsFileName = "metrics.jsonl";
constexpr const char* kTimersFileName = "timers.csv";

/// False if it was there already.
bool create_folder(const Path& folder) {
  std::error_code error;
  const bool created = std::filesystem::create_directories(folder, error);
  if (error)
    throw Error("cannot create the folder {}: {}; name another with --out", folder.string(), error.message());
  return created;
}

}  // namespace

void require_no_earlier_run(const Path& folder) {
  for (const char* name : {kWeightsFileName, kMetricsFileName, kTimersFileName}) {
    if (std::error_code unreadable; std::filesystem::exists(folder / name, unreadable)) {
      throw Error("{} holds an earlier run's {}; name another folder with --out, or give --overwrite",
                  folder.string(), name);
    }
  }
}

void require_no_run_file(const Path& folder, const Path& path) {
  for (const char* name : {kWeightsFileName, kMetricsFileName, kTimersFileName}) {
    if (std::filesystem::weakly_canonical(folder / name) == std::filesystem::weakly_canonical(path))
      throw Error("{} is one of the run's own files; choose another name", path.string());
  }
}

Path create_run_folder(const std::optional<Path>& wanted, const std::string& model) {
  if (wanted) {
    create_folder(*wanted);
    return *wanted;
  }
  const std::time_t now = std::time(nullptr);
  std::array<char, 32> time{};
  std::strftime(time.data(), time.size(), "%Y%m%d-%H%M%S", std::localtime(&now));
  for (int attempt = 1;; ++attempt) {
    Path folder =
        fmt::format("runs/{}{}-{}", time.data(), attempt > 1 ? fmt::format(".{}", attempt) : "", model);
    if (create_folder(folder)) return folder;
  }
}

RunFiles::RunFiles(const Path& folder, const Model& model, const DataSet& data, Index batches,
                   const Setting& setting)
    : timed_(setting.execution.timers),
      metrics_(folder / kMetricsFileName),
      timers_(folder / kTimersFileName) {
  const Recipe& recipe = model.recipe;
  nlohmann::ordered_json run{{"event", "run"},
                             {"format_version", kMetricsVersion},
                             {"model", model.name},
                             {"parameters", model.graph.parameter_count()},
                             {"classes", data.class_names},
                             {"train_images", data.train.count},
                             {"test_images", data.test.count},
                             {"validation_images", data.validation.count},
                             {"epochs", recipe.epochs},
                             {"batches", batches},
                             {"batch", recipe.batch},
                             {"lr", recipe.rate},
                             {"optimizer", name_of(recipe.rule.method)},
                             {"momentum", recipe.rule.momentum},
                             {"decay", recipe.decay},
                             {"schedule", name_of(recipe.schedule)},
                             {"seed", recipe.seed},
                             {"shuffle", recipe.shuffle}};
  run.update(setting.json());
  metrics_.write(json_line(run));
  timers_.write("format_version,epoch,batch,device,images,layer,pass,backend,ms\n");
}

void RunFiles::on_step(const StepEvent& event) {
  const StepResult& result = event.result;
  metrics_.write(json_line({{"event", "step"},
                            {"step", event.step},
                            {"epoch", event.epoch},
                            {"images", result.images},
                            {"loss", result.loss},
                            {"lr", event.rate},
                            {"ms", result.ms()}}));
  std::string rows;
  for (std::size_t device = 0; device < result.devices.size(); ++device) {
    const DeviceStep& step = result.devices[device];
    const std::string start =
        fmt::format("{},{},{},{},{}", kTimersVersion, event.epoch, event.batch, device, step.images);
    for (const Timer& timer : step.timers.first(timed_ ? step.timers.size() : 0)) {
      rows += fmt::format("{},{},{},{},{:.4f}\n", start, csv_cell(timer.name), name_of(timer.pass),
                          timer.backend, timer.ms);
    }
    rows += fmt::format("{},all,total,,{:.4f}\n", start, step.ms);
  }
  timers_.write(rows);
}

void RunFiles::on_epoch(const EpochEvent& event) {
  nlohmann::ordered_json line{{"event", "epoch"},
                              {"epoch", event.epoch},
                              {"images", event.images},
                              {"loss", event.loss},
                              {"ms", event.ms}};
  if (event.test) {
    line[fmt::format("{}_loss", event.tested_on)] = event.test->loss;
    for (const auto& [metric, value] : event.test->metrics)
      line[fmt::format("{}_{}", event.tested_on, metric)] = value;
  }
  if (event.reached_target) line["reached_target"] = true;
  metrics_.write(json_line(line));
}

void RunFiles::on_test(const Evaluation& evaluation) {
  nlohmann::ordered_json line{{"event", "test"}, {"images", evaluation.samples}, {"loss", evaluation.loss}};
  for (const auto& [metric, value] : evaluation.metrics) line[metric] = value;
  metrics_.write(json_line(line));
}

}  // namespace pragmanet
