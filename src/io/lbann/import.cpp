#include "io/lbann/import.hpp"

#include <algorithm>

#include "io/lbann/objective.hpp"
#include "io/lbann/prototext/field.hpp"
#include "io/lbann/readers.hpp"
#include "nn/spec/model_reader.hpp"

namespace pragmanet::lbann {
namespace {

std::string option_for(const std::string& message) {
  return message == "data_reader" ? "--reader" : "--" + message;
}

/// One file may serve several options, and holds nothing but what they ask of it.
Field read_message(const std::string& name, const Arguments& arguments) {
  const Path path = arguments.path(option_for(name)).value();
  const Field file = read_prototext(path);
  if (!file.has(name))
    throw Error("{} has no '{} {{ }}', which is what {} takes", path.string(), name, option_for(name));
  for (const Field& message : file.fields) {
    if (arguments.path(option_for(message.name)) != path)
      throw message.error("this '{}' would not be read, since {} names another file", message.name,
                          option_for(message.name));
  }
  return file[name];
}

/// Adds the names of the fields that say where LBANN was to run, each once.
void find_placement(const Field& message, std::vector<std::string>& names) {
  static const std::set<std::string> placement{
      "block_size", "data_layout",          "device_allocation", "disable_cuda",      "imcomm",   "io_buffer",
      "num_gpus",   "num_parallel_readers", "procs_per_model",   "procs_per_trainer", "use_cudnn"};
  for (const Field& field : message.fields) {
    const bool places = placement.contains(field.name) || (message.name == "model" && field.name == "name");
    if (places && std::ranges::count(names, field.name) == 0) names.push_back(field.name);
    find_placement(field, names);
  }
}

/// A model's name chose its class, and some classes train in ways of their own.
void require_plain_class(const Field& name) {
  for (const char* special : {"greedy_layerwise_autoencoder", "recurrent_model", "siamese_model"}) {
    if (name.text == special) throw name.error("a {} is not supported", name.text);
  }
}

/// The columns that aren't inputs, as --label names them, so that `eval` reads a table as training did.
std::string label_columns(const TableLayout& layout) {
  const auto name_of = [](Index column) { return column < 0 ? "last" : std::to_string(column + 1); };
  if (layout.truth) return name_of(*layout.truth);
  std::string names;
  for (Index column = 0; column < layout.skipped_columns; ++column) names += name_of(column) + ',';
  for (const Index column : layout.unused) names += name_of(column) + ',';
  return names.substr(0, names.rfind(','));
}

Spec input_of(const Shape& sample, bool is_table, bool raw_bytes) {
  Spec input;
  input["channels"] = sample.channels;
  if (sample.pixels() > 1) {
    input["height"] = sample.height;
    input["width"] = sample.width;
  }
  input["scale"] = is_table ? 1 : 255;  // The reader says how values are scaled, and so they don't.
  if (raw_bytes) input["deviation"] = 1.0 / 255;
  return input;
}

}  // namespace

Run import_run(const Arguments& arguments) {
  const Field model = read_message("model", arguments), data_reader = read_message("data_reader", arguments),
              optimizer = read_message("optimizer", arguments);
  Remarks remarks;
  require_plain_class(model["name"]);
  const Wiring wiring(model, remarks);
  const Objective objective = read_objective(model, wiring);

  Spec train;
  train["epochs"] = arguments.epochs ? *arguments.epochs : model["num_epochs"].number(kEpochCount);
  train["batch"] = arguments.batch ? *arguments.batch : model["mini_batch_size"].number(kCount);
  add_optimizer(optimizer, train);
  train["decay"] = objective.decay;
  add_callbacks(model, train, remarks);
  add_initialisers(objective, wiring.is_indexed(), train, remarks);

  const Readers readers = read_readers(data_reader, objective.task, arguments, remarks);
  const Shape sample = sample_shape(readers.files.train);
  train["validation"] = readers.validation;
  Spec spec;
  spec.origin = {std::make_shared<const std::string>(model.file), model.line};
  spec["input"] = input_of(sample, readers.files.train.table.has_value(), readers.raw_bytes);
  if (const std::string label = label_columns(readers.files.train.table.value_or(TableLayout{}));
      !label.empty())
    spec["data"]["label"] = label;
  spec["train"] = train;
  spec["layers"] = translate_layers(objective, sample);
  Run run{read_model(spec), readers.files, objective.metrics};
  run.model.recipe.shuffle = readers.shuffle;

  std::vector<std::string> placement;
  find_placement(model, placement);
  if (!placement.empty())
    notice(
        fmt::format("the launcher and --devices place the run, so these are ignored: {}", listed(placement)));
  for (const std::string& remark : remarks) notice(remark);
  return run;
}

}  // namespace pragmanet::lbann
