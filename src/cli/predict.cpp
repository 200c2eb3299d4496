#include <nlohmann/json.hpp>

#include "cli/masks.hpp"
#include "cli/options.hpp"
#include "core/error.hpp"
#include "core/text.hpp"
#include "data/discovery/image_finder.hpp"
#include "data/discovery/packed.hpp"
#include "report/setting.hpp"
#include "run/placement.hpp"
#include "run/predictor.hpp"

namespace pragmanet::cli {
namespace {

using Json = nlohmann::ordered_json;

std::vector<LabelledFile> find_pictures(const std::vector<Path>& arguments) {
  ImageFinder finder;
  std::vector<LabelledFile> files;
  for (const Path& path : arguments) {
    if (!std::filesystem::exists(path)) throw Error("{} does not exist", path.string());
    const std::vector<Path> found =
        std::filesystem::is_directory(path) ? finder.images_under(path) : std::vector{path};
    if (found.empty()) throw Error("found no pictures in {}", path.string());
    for (const Path& picture : found) files.push_back({picture});
  }
  finder.report();
  return files;
}

/// Appends, since an ordered object would search all its keys for each one that is set.
Json by_class(const std::vector<std::string>& names, std::span<const float> values) {
  Json::object_t object;
  object.reserve(values.size());
  for (std::size_t c = 0; c < values.size(); ++c) object.emplace_back(names[c], values[c]);
  return object;
}

/// `keys` says where the sample came from.
void print_prediction(const TrainedModel& trained, const Evaluation& result, Index n,
                      const std::string& place, Json keys, const Options& options) {
  const auto row = std::span(result.outputs).subspan(n * trained.model.outputs(), trained.model.outputs());
  std::string text = tsv_cell(place);
  if (trained.model.names_classes()) {
    const bool tags = trained.model.tags();
    if (!tags)
      keys.update(
          {{"class", trained.class_names[result.predicted[n]]}, {"probability", row[result.predicted[n]]}});
    const Index usual =
        tags ? std::ranges::count_if(row, [](float chance) { return chance >= kTagThreshold; }) : 1;
    if (tags) keys["classes"] = Json::array();
    std::vector<std::int32_t> order = file_order(std::ssize(row));
    const auto top = std::span(order).first(std::min<Index>(options.top.value_or(usual), std::ssize(row)));
    std::ranges::partial_sort(order, order.begin() + std::ssize(top), {},
                              [&](std::int32_t c) { return std::pair(-row[c], c); });
    for (const std::int32_t c : top) {
      text += fmt::format("\t{}\t{:f}", tsv_cell(trained.class_names[c]), row[c]);
      if (tags && row[c] >= kTagThreshold) keys["classes"].push_back(trained.class_names[c]);
      if (options.top) keys["top"].push_back({{"class", trained.class_names[c]}, {"probability", row[c]}});
    }
    if (options.json) keys["probabilities"] = by_class(trained.class_names, row);
  } else {
    for (const float value : row) text += fmt::format("\t{}", value);
    keys["outputs"] = std::vector(row.begin(), row.end());
  }
  fmt::print("{}", options.json ? json_line(keys) : text + '\n');
}

}  // namespace

void run_predict(const Options& options) {
  TrainedModel loaded = load_trained_model(options);
  Predictor predictor(std::move(loaded), choose_execution(options), options.recipe.batch);
  const TrainedModel& trained = predictor.trained();
  if (options.top && !trained.model.names_classes()) throw UsageError("--top is for a model that classifies");
  if (options.output.out && !trained.model.segments())
    throw UsageError("--out is for a model that makes masks; this one's answers are printed");
  std::optional<MaskWriter> masks;
  if (trained.model.segments()) masks.emplace(options, predictor);
  DataRequest request = data_request(options, trained.model);
  request.train = 0;
  request.task = Task::reconstruction;  // Which needs no answers in the file.
  std::vector<Path> pictures;
  for (const Path& path : options.pictures) {
    std::optional<DataSet> data = std::filesystem::is_regular_file(path) && !is_picture(path)
                                      ? load_packed(path, request)
                                      : std::nullopt;
    if (!data) {
      pictures.push_back(path);
      continue;
    }
    if (masks) {
      masks->write(std::move(data->test), path);
      continue;
    }
    const Evaluation result = predictor.predict(std::move(data->test));
    for (Index n = 0; n < result.samples; ++n) {
      print_prediction(trained, result, n, fmt::format("{}#{}", path.string(), n),
                       {{"path", path.native()}, {"sample", n}}, options);
    }
  }
  if (pictures.empty()) return;

  std::vector<LabelledFile> files = find_pictures(pictures);
  if (masks) return masks->write(files);
  const Evaluation result = predictor.predict(files, options);
  for (Index n = 0; n < result.samples; ++n)
    print_prediction(trained, result, n, files[n].path, {{"path", files[n].path.native()}}, options);
}

}  // namespace pragmanet::cli
