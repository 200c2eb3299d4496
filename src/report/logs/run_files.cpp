#include "report/logs/run_files.hpp"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "core/text.hpp"

namespace pragmanet {
namespace {

constexpr int kMetricsVersion = 1;
constexpr int kTimersVersion = 1;

OutputFile reopen(const Path& path, const LogBytes& kept) {
  if (!kept.contains(path.filename())) return OutputFile(path);
  std::error_code missing;
  const auto size = static_cast<Index>(std::filesystem::file_size(path, missing));
  if (!missing && size >= kept.at(path.filename())) return OutputFile(path, kept.at(path.filename()));
  notice(fmt::format("{} is shorter than at the checkpoint, so it will lack some steps", path.string()));
  return OutputFile(path, missing ? 0 : static_cast<Index>(read_file(path, size).rfind('\n') + 1));
}

}  // namespace

RunFiles::RunFiles(const Path& folder, const LogBytes& kept)
    : metrics_(reopen(folder / kMetricsFileName, kept)), timers_(reopen(folder / kTimersFileName, kept)) {}

LogBytes RunFiles::sync() {
  metrics_.sync();
  timers_.sync();
  return {{kMetricsFileName, metrics_.size()}, {kTimersFileName, timers_.size()}};
}

void RunFiles::on_start(const Model& model, const DataSet& data, Index batches, Index step,
                        const Setting& setting) {
  timed_ = setting.execution.timers;
  const Recipe& recipe = model.recipe;
  nlohmann::ordered_json run{{"event", "run"},
                             {"format_version", kMetricsVersion},
                             {"model", model.name},
                             {"parameters", model.graph.parameter_count()},
                             {"classes", data.class_names},
                             {"train_images", data.train.count},
                             {"test_images", data.test.count},
                             {"validation_images", data.validation.count},
                             {"scale", data.train.scale},
                             {"epochs", recipe.epochs},
                             {"batches", batches},
                             {"batch", recipe.batch},
                             {"lr", recipe.peak_rate()},
                             {"optimizer", name_of(recipe.rule.method)},
                             {"momentum", recipe.rule.momentum},
                             {"decay", recipe.decay},
                             {"schedule", name_of(recipe.schedule)},
                             {"seed", recipe.seed},
                             {"shuffle", recipe.shuffle}};
  run.update(setting.json());
  if (metrics_.size() > 0) run.update({{"event", "resume"}, {"step", step}});
  metrics_.write(json_line(run));
  if (timers_.size() == 0)
    timers_.write("format_version,epoch,batch,device,images,layer,pass,backend,ms,rank\n");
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
      rows += fmt::format("{},{},{},{},{:.4f},{}\n", start, csv_cell(timer.name), name_of(timer.pass),
                          timer.backend, timer.ms, step.rank);
    }
    rows += fmt::format("{},all,total,,{:.4f},{}\n", start, step.ms, step.rank);
  }
  timers_.write(rows);
}

void RunFiles::on_epoch(const EpochEvent& event) {
  nlohmann::ordered_json line{{"event", "epoch"},
                              {"epoch", event.epoch},
                              {"images", event.images},
                              {"loss", event.loss},
                              {"ms", event.ms}};
  const auto add = [&](const char* split, const Evaluation& evaluation) {
    line[fmt::format("{}_loss", split)] = evaluation.loss;
    for (const auto& [metric, value] : evaluation.metrics) line[fmt::format("{}_{}", split, metric)] = value;
  };
  if (event.test) add(event.tested_on, *event.test);
  if (event.second_test) add("test", *event.second_test);
  if (event.reached_target) line["reached_target"] = true;
  metrics_.write(json_line(line));
}

void RunFiles::on_test(const Evaluation& evaluation) {
  nlohmann::ordered_json line{{"event", "test"}, {"images", evaluation.samples}, {"loss", evaluation.loss}};
  for (const auto& [metric, value] : evaluation.metrics) line[metric] = value;
  metrics_.write(json_line(line));
}

}  // namespace pragmanet
