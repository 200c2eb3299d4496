#include "io/checkpoint.hpp"

#include <zlib.h>

#include <nlohmann/json.hpp>

#include "core/error.hpp"

namespace pragmanet {
namespace {

using Json = nlohmann::json;

constexpr const char* kFormatVersion = "1";
constexpr const char* kVelocity = "optimizer/velocity/";
constexpr const char* kSquares = "optimizer/squares/";

std::string checksum_of(const TensorFile& file) {
  uLong sum = 0;
  const auto add = [&](const auto& values) {
    sum = crc32_z(sum, reinterpret_cast<const Bytef*>(values.data()), std::span(values).size_bytes());
  };
  for (const auto& [key, text] : file.metadata) add(key == "checksum" ? "" : key + text);
  for (const auto& [name, tensor] : file.tensors) add(name), add(tensor.values);
  return fmt::format("{:08x}", sum);
}

}  // namespace

void save_checkpoint(const Path& path, const Checkpoint& checkpoint) {
  const auto& [trained, optimizer, at, batch, facts, log_bytes] = checkpoint;
  TensorFile file = to_tensor_file(trained);
  if (!optimizer.velocity.empty()) add_tensors(trained.model.graph, optimizer.velocity, kVelocity, file);
  if (!optimizer.squares.empty()) add_tensors(trained.model.graph, optimizer.squares, kSquares, file);
  const Json progress{{"epoch", at.epoch},
                      {"batch", at.batch},
                      {"loss", at.loss},
                      {"ms", at.ms},
                      {"reached_target", at.reached_target},
                      {"updates", optimizer.updates},
                      {"batch_size", batch},
                      {"facts", facts},
                      {"log_bytes", log_bytes}};
  file.metadata["checkpoint_version"] = std::string(kFormatVersion);
  file.metadata["progress"] = progress.dump(-1, ' ', false, Json::error_handler_t::replace);
  file.metadata["checksum"] = checksum_of(file);
  write_safetensors(path, file);
}

Checkpoint load_checkpoint(const Path& path) {
  TensorFile file = read_safetensors(path);
  if (!file.metadata.contains("checkpoint_version"))
    throw Error("{} is damaged, or no checkpoint", path.string());
  if (const std::string& version = file.metadata["checkpoint_version"]; version != kFormatVersion) {
    throw Error("{} has checkpoint version '{}', and this program reads version {}; use a newer PragmaNet",
                path.string(), version, kFormatVersion);
  }
  if (file.metadata["checksum"] != checksum_of(file))
    throw Error("{} is damaged: its checksum is wrong", path.string());

  const Json progress = Json::parse(file.metadata["progress"]);
  const WeightsFile weights(path, std::move(file));
  TrainedModel trained = weights.trained_model(std::nullopt);
  OptimizerState optimizer{weights.state_for(trained.model.graph, kVelocity),
                           weights.state_for(trained.model.graph, kSquares), progress.at("updates")};
  return {std::move(trained),
          std::move(optimizer),
          {progress.at("epoch"), progress.at("batch"), progress.at("loss"), progress.at("ms"),
           progress.at("reached_target")},
          progress.at("batch_size"),
          progress.at("facts"),
          progress.at("log_bytes")};
}

}  // namespace pragmanet
