#include "run/training/best_epoch.hpp"

#include "core/text.hpp"
#include "io/weights/weights_file.hpp"

namespace pragmanet::run {

BestEpoch::BestEpoch(Path file, std::function<TrainedModel()> current)
    : file_(std::move(file)), current_(std::move(current)) {
  if (std::filesystem::exists(file_))
    best_ = parse_number<double>(read_safetensors(file_).metadata["best_value"]);
}

void BestEpoch::on_epoch(const EpochEvent& event) {
  if (!event.test) return;
  const auto& [metric, value] = event.test->metrics.front();
  if (best_ && (value == *best_ || !event.test->reaches({metric, *best_}))) return;
  best_ = value;
  TensorFile file = to_tensor_file(current_());
  file.metadata.insert({{"best_epoch", std::to_string(event.epoch)},
                        {"best_metric", metric},
                        {"best_value", fmt::format("{}", value)}});
  write_safetensors(file_, file);
}

}  // namespace pragmanet::run
