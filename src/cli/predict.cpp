#include <nlohmann/json.hpp>

#include "cli/choices.hpp"
#include "cli/commands.hpp"
#include "cli/executions.hpp"
#include "core/error.hpp"
#include "core/text.hpp"
#include "data/image_files.hpp"
#include "data/image_finder.hpp"
#include "data/packed.hpp"
#include "report/setting.hpp"
#include "train/evaluation.hpp"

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
                      const std::string& place, Json keys, bool json) {
  const auto row = std::span(result.outputs).subspan(n * trained.model.outputs(), trained.model.outputs());
  std::string text = printable(place);
  if (trained.model.classifies()) {
    const std::string& name = trained.class_names[result.predicted[n]];
    text += fmt::format("\t{}\t{:f}", printable(name), row[result.predicted[n]]);
    keys.update({{"class", name}, {"probability", row[result.predicted[n]]}});
    if (json) keys["probabilities"] = by_class(trained.class_names, row);
  } else {
    for (const float value : row) text += fmt::format("\t{}", value);
    keys["outputs"] = std::vector(row.begin(), row.end());
  }
  fmt::print("{}", json ? json_line(keys) : text + '\n');
}

Evaluation predict(const TrainedModel& trained, const Execution& execution, const Options& options,
                   Samples& samples) {
  const Model& model = trained.model;
  give_blank_truth(samples, model);
  Replicas replicas(model, execution,
                    {.inference = std::min(samples.count, options.batch.value_or(samples.count)),
                     .data_bytes = samples.resident_bytes()});
  replicas.set_weights(trained.weights);
  return evaluate(replicas, samples, true);
}

}  // namespace

void run_predict(const Options& options) {
  const TrainedModel trained = load_trained_model(options);
  const Execution execution = choose_execution(options);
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
    const Evaluation result = predict(trained, execution, options, data->test);
    for (Index n = 0; n < result.samples; ++n) {
      print_prediction(trained, result, n, fmt::format("{}#{}", path.string(), n),
                       {{"path", path.native()}, {"sample", n}}, options.json);
    }
  }
  if (pictures.empty()) return;

  std::vector<LabelledFile> files = find_pictures(pictures);
  require_no_tokens(request.vocabulary, pictures.front().string());
  ImageLoader loader(trained.model.picture, options.skip_bad_images);
  Samples images = loader.load(files);
  loader.report();
  const Evaluation result = predict(trained, execution, options, images);
  for (Index n = 0; n < images.count; ++n)
    print_prediction(trained, result, n, files[n].path, {{"path", files[n].path.native()}}, options.json);
}

}  // namespace pragmanet::cli
