#include "backend/registry.hpp"
#include "cli/options.hpp"
#include "cluster/cluster.hpp"
#include "core/error.hpp"
#include "core/text.hpp"
#include "data/images/image_files.hpp"
#include "device/nvtx/nvtx.hpp"
#include "device/queue.hpp"
#include "device/runtime.hpp"
#include "io/model_file.hpp"
#include "io/yaml/document.hpp"
#include "nn/network.hpp"
#include "pragmanet/version.hpp"
#include "report/logs/run_folder.hpp"
#include "report/provenance.hpp"
#include "report/table.hpp"
#include "run/model.hpp"

namespace pragmanet::cli {
namespace {

void print_device(const Device& device) {
  std::vector<std::string> backends;
  for (const std::string& name : backend_names()) {
    if (const auto backend = make_backend(name, device)) backends.push_back(backend->description());
  }
  fmt::print("device:     {}\n            back ends: {}\n", device.label(), listed(backends));
  if (device.kind != Device::Kind::gpu) return;
  const std::string reason = Queue::why_not(device);
  fmt::print("            launches: {}\n", reason.empty() ? "queued" : "standard, since " + reason);
}

void print_build() {
  const std::string targets = runtime::offload_targets();
  std::vector<std::string> models;
  for (const auto& entry : built_in_models()) models.push_back(entry.first);
  fmt::print("PragmaNet {}\n", kVersion);
  print_provenance(!offload_devices().empty() && offload_devices().front().kind == Device::Kind::gpu);
  fmt::print("NVTX:       {}\n", nvtx::is_linked() ? "on" : "off");
  const std::string no_mpi = cluster::why_no_mpi();
  fmt::print("MPI:        {}\n", no_mpi.empty() ? "on" : "off: " + no_mpi);
  fmt::print("offload to: {}\n", targets.empty() ? "nothing" : targets);
  fmt::print("threads:    {}\n", host_threads());
  print_device(host_device());
  for (const Device& device : offload_devices()) print_device(device);
  if (offload_devices().empty() || offload_devices().front().kind != Device::Kind::gpu) {
    fmt::print("no GPU:     {}\n", why_no_gpu());
  }
  fmt::print("models:     {}\n", listed(models));
}

void print_model(const Model& model) {
  const Graph& graph = model.graph;
  Table table({"layer", "type", "output", "parameters", "forward MFLOP"}, 3);
  table.add({"", "input", to_string(graph.input())});
  double step_flops = 0;
  bool after_weights = false;
  for (const Layer& layer : graph.layers()) {
    Index parameters = 0;
    for (const Parameter& parameter : layer.parameters)
      parameters += parameter.spec.is_trained() ? parameter.spec.size() : 0;
    const Shape& output = graph.tensors()[layer.outputs.front()].shape;
    const double flops = flops_per_pass(layer.operation);
    table.add({layer.name, std::string(name_of(layer.operation)), to_string(output),
               parameters > 0 ? std::to_string(parameters) : "",
               flops > 0 ? fmt::format("{:.3f}", flops / 1e6) : ""});
    step_flops += flops * (after_weights ? 3 : 2);
    after_weights |= parameters > 0;
  }
  const Index slice = graph.has_batch_norm()
                          ? model.recipe.batch
                          : std::min(model.recipe.batch, largest_slice(graph, host_device()));
  Timeline timeline(false);
  const Planner planner("loops", host_device(), {});
  const Network network(graph, planner, {slice, false, true, model.recipe.frozen_in(0, graph)}, timeline);
  const Method method = model.recipe.rule.method;
  std::string settings;
  for (const auto& [name, value] : model.settings) settings += fmt::format(" --set {}={}", name, value);
  fmt::print("\n{}{}\n", model.name, printable(settings));
  table.print();
  fmt::print("{} parameters; a training step takes {:.1f} MFLOP an image\n", graph.parameter_count(),
             step_flops / 1e6);
  fmt::print(
      "memory: {} for weights, gradients and the optimizer; about {} for the tensors of {} at a time on the "
      "host\n",
      byte_size((2.0 + keeps_velocity(method) + keeps_squares(method)) * bytes_of<float>(graph.flat_size())),
      byte_size(network.bytes()), counted(slice, "image"));
}

/// A built-in model keeps its comments, unless something was set.
void print_yaml(const Model& model, const Options& options) {
  const auto built_in = built_in_models().find(options.model.name.value());
  const bool as_written = built_in != built_in_models().end() && options.model.parameters.empty();
  fmt::print("{}\n", trimmed(as_written ? built_in->second : yaml_of(*model.spec)));
}

bool is_saved(const Path& path) {
  return !built_in_models().contains(path) &&
         (std::filesystem::is_directory(path) || path.extension() == ".safetensors");
}

void print_progress(const Checkpoint& checkpoint) {
  const Position& at = checkpoint.position;
  fmt::print("trained:    {}{}\n", counted(at.epoch, "epoch"),
             at.batch > 0 ? " and " + counted(at.batch, "step") : "");
  for (const char* fact :
       {"number of training samples", "size of a batch", "optimizer", "rate", "schedule", "seed"}) {
    if (checkpoint.identity.contains(fact))
      fmt::print("  {}: {}\n", fact, printable(checkpoint.identity.at(fact)));
  }
}

void print_files(const Path& folder) {
  const std::map<std::string, const char*> purposes{
      {kWeightsFileName, "the weights, for eval, predict, export, --init and PyTorch"},
      {kBestFileName, "those of the best epoch"},
      {kCheckpointFileName, "the weights and the optimizer, for --resume"},
      {kMetricsFileName, "the settings, each step's loss, and the tests"},
      {kTimersFileName, "each kernel's time in each step"}};
  Table table({"file", "holds", "size"}, 2);
  for (const auto& [name, purpose] : purposes) {
    if (std::filesystem::exists(folder / name))
      table.add({name, purpose, byte_size(size_of_file(folder / name))});
  }
  table.print();
}

/// A run that was stopped in its first epoch may have only a checkpoint.
void describe_saved(const Path& path, const Options& options) {
  if (options.data.root || options.samples || !options.model.parameters.empty())
    throw UsageError("{} has been trained, so info takes only --yaml with it", path.string());
  std::optional<Checkpoint> checkpoint;
  if (std::filesystem::exists(path / kCheckpointFileName))
    checkpoint = load_checkpoint(path / kCheckpointFileName);
  const TrainedModel trained =
      checkpoint ? checkpoint->trained : WeightsFile(path).trained_model(std::nullopt);
  if (options.yaml) return print_yaml(trained.model, options);
  if (std::filesystem::is_directory(path)) print_files(path);
  if (checkpoint) print_progress(*checkpoint);
  if (trained.model.names_classes()) fmt::print("classes:    {}\n", printable(listed(trained.class_names)));
  print_model(trained.model);
}

}  // namespace

void run_info(const Options& options) {
  if (options.samples && lower_case(options.samples->extension()) != ".png") {
    throw UsageError("--samples writes a PNG, so its name must end in .png");
  }
  if (!options.model.name) {
    if (options.data.root || options.samples || options.yaml)
      throw UsageError("--data, --samples and --yaml need a MODEL");
    return print_build();
  }
  if (is_saved(*options.model.name)) return describe_saved(*options.model.name, options);
  const Model model = chosen_model(options);
  if (options.yaml) return print_yaml(model, options);
  if (!options.data.root && !options.samples) {
    print_build();
    return print_model(model);
  }
  const DataSet data = load_data(data_request(options, model));
  if (options.samples && cluster::place().is_root())
    write_sample_sheet(data.train, std::ssize(data.class_names), *options.samples);
  print_build();
  print_model(fit_to_data(model, data));
  fmt::print("data: {}, {} training{} and {} test samples{}\n", printable(data.name), data.train.count,
             data.validation.count > 0 ? fmt::format(", {} validation", data.validation.count) : "",
             data.test.count, model.names_classes() ? " of: " + printable(listed(data.class_names)) : "");
  if (model.graph.vocabulary() == 0) fmt::print("{}\n", printable(input_line(data)));
}

}  // namespace pragmanet::cli
