#include <nlohmann/json.hpp>

#include "cli/choices.hpp"
#include "cli/commands.hpp"
#include "core/error.hpp"
#include "core/text.hpp"
#include "data/image_files.hpp"
#include "report/setting.hpp"
#include "train/evaluation.hpp"

namespace pragmanet::cli {
namespace {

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

}  // namespace

void run_predict(const Options& options) {
  const auto [model, class_names, weights] = load_trained_model(options);
  const Execution execution = choose_execution(options);
  std::vector<LabelledFile> files = find_pictures(options.pictures);
  ImageLoader loader(model.graph.input(), options.skip_bad_images);
  const Images images = loader.load(files);
  loader.report();

  Replicas replicas(model, execution,
                    {.inference = std::min(images.size(), options.batch.value_or(images.size())),
                     .image_bytes = images.bytes()});
  replicas.set_weights(weights);
  const Evaluation result = evaluate(replicas, images);
  for (Index n = 0; n < images.size(); ++n) {
    const auto row = std::span(result.scores.probabilities).subspan(n * model.classes(), model.classes());
    const std::string &path = files[n].path.native(), &name = class_names[result.predicted[n]];
    const float probability = row[result.predicted[n]];
    if (!options.json) {
      fmt::print("{}\t{}\t{:f}\n", printable(path), printable(name), probability);
      continue;
    }
    nlohmann::ordered_json all;
    for (std::size_t c = 0; c < row.size(); ++c) all[class_names[c]] = row[c];
    fmt::print(
        "{}",
        json_line({{"path", path}, {"class", name}, {"probability", probability}, {"probabilities", all}}));
  }
}

}  // namespace pragmanet::cli
