#include "io/weights/checkpoint.hpp"

#include <nlohmann/json.hpp>

#include "core/checksum.hpp"
#include "core/error.hpp"
#include "core/json.hpp"

namespace pragmanet {
namespace {

using Json = nlohmann::json;

constexpr const char* kFormatVersion = "1";
constexpr const char* kVelocity = "optimizer/velocity/";
constexpr const char* kSquares = "optimizer/squares/";
constexpr const char* kAverage = "optimizer/average/";

std::string checksum_of(const TensorFile& file) {
  std::uint32_t sum = 0;
  for (const auto& [key, text] : file.metadata) {
    if (key != "checksum") sum = checksum(key + text, sum);
  }
  for (const auto& [name, tensor] : file.tensors) sum = checksum(tensor.values, checksum(name, sum));
  return fmt::format("{:08x}", sum);
}

Position position_in(const Json& progress) {
  Position at{json_number(progress.at("epoch"), kEpoch), json_number(progress.at("batch"), kCountFromZero),
              progress.at("loss"), progress.at("ms"), progress.at("reached_target")};
  if (progress.contains("plateau")) {
    const Json& plateau = progress["plateau"];
    at.plateau = {plateau.at("share"), plateau.at("best"), json_number(plateau.at("waited"), kEpoch)};
  }
  at.first_loss = progress.value("first_loss", 0.0);
  at.peak_loss = progress.value("peak_loss", 0.0);
  return at;
}

}  // namespace

void save_checkpoint(const Path& path, const Checkpoint& checkpoint) {
  const auto& [trained, optimizer, at, batch, identity, log_bytes, tiles] = checkpoint;
  TensorFile file = to_tensor_file(trained);
  if (!optimizer.velocity.empty()) add_tensors(trained.model.graph, optimizer.velocity, kVelocity, file);
  if (!optimizer.squares.empty()) add_tensors(trained.model.graph, optimizer.squares, kSquares, file);
  if (!optimizer.average.empty()) add_tensors(trained.model.graph, optimizer.average, kAverage, file);
  const Json progress{
      {"epoch", at.epoch},
      {"batch", at.batch},
      {"loss", at.loss},
      {"ms", at.ms},
      {"first_loss", at.first_loss},
      {"peak_loss", at.peak_loss},
      {"reached_target", at.reached_target},
      {"plateau", {{"share", at.plateau.share}, {"best", at.plateau.best}, {"waited", at.plateau.waited}}},
      {"updates", optimizer.updates},
      {"batch_size", batch},
      {"facts", identity},
      {"log_bytes", log_bytes},
      {"tiles", tiles}};
  file.metadata["checkpoint_version"] = std::string(kFormatVersion);
  file.metadata["progress"] = json_text(progress);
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

  return checkpoint_in(path, std::move(file));
}

Checkpoint checkpoint_in(const Path& path, TensorFile file) {
  const std::string text = file.metadata["progress"];
  const WeightsFile weights(path, std::move(file));
  Checkpoint checkpoint{weights.trained_model(std::nullopt)};
  const Graph& graph = checkpoint.trained.model.graph;
  checkpoint.optimizer = {weights.state_for(graph, kVelocity), weights.state_for(graph, kSquares),
                          weights.state_for(graph, kAverage)};
  try {
    const Json progress = parse_json(text);
    checkpoint.optimizer.updates = json_number(progress.at("updates"), kCountFromZero);
    checkpoint.position = position_in(progress);
    checkpoint.batch = json_number(progress.at("batch_size"), kCount);
    progress.at("facts").get_to(checkpoint.identity);
    checkpoint.tiles = progress.value("tiles", TileChoices{});
    // Some runs shuffled whole gzip files. They go on by shuffling samples.
    if (std::string& unit = checkpoint.identity["unit of shuffling"]; unit != "none") unit = "a sample";
    // What a checkpoint doesn't mention, its run didn't use.
    for (const char* name : {"class weighting", "memory of the average", "Muon rule", "list of rate factors"})
      checkpoint.identity.try_emplace(name, "none");
    for (const auto& [name, bytes] : progress.at("log_bytes").items())
      checkpoint.log_bytes[name] = json_number(bytes, kCountFromZero);
  } catch (const std::exception& error) {
    throw Error("{} is damaged: its progress is unreadable: {}", path.string(), error.what());
  }
  return checkpoint;
}

}  // namespace pragmanet
