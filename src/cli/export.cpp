#include "cli/options.hpp"
#include "cluster/cluster.hpp"
#include "core/error.hpp"
#include "io/onnx/onnx.hpp"
#include "run/model.hpp"

namespace pragmanet::cli {
namespace {

bool names_a_model(const Path& path) {
  const std::string extension = lower_case(path.extension());
  return built_in_models().contains(path) || extension == ".yaml" || extension == ".yml";
}

}  // namespace

void run_export(const Options& options) {
  const Path& out = options.output.out.value();
  if (!is_onnx(out)) throw UsageError("export writes ONNX, so the name '{}' must end in .onnx", out.string());
  if (std::filesystem::exists(out) && !options.output.overwrite)
    throw Error("{} exists; replace it with --overwrite", out.string());
  const bool untrained = names_a_model(options.model.weights);
  const TrainedModel trained =
      untrained
          ? as_it_starts(with_settings(load_model(options.model.weights, options.model.parameters), options))
          : load_trained_model(options);
  if (untrained) notice(fmt::format("{} is exported untrained, with its first weights", trained.model.name));
  if (cluster::place().is_root()) save_onnx(out, trained);
  fmt::print("saved in {}\n", printable(out.string()));
}

}  // namespace pragmanet::cli
