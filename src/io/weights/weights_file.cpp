#include "io/weights/weights_file.hpp"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <set>

#include "core/error.hpp"
#include "core/json.hpp"
#include "core/text.hpp"
#include "data/classes.hpp"
#include "device/host/transpose.hpp"
#include "io/model_file.hpp"
#include "io/yaml/document.hpp"

namespace pragmanet {
namespace {

using Json = nlohmann::json;

constexpr Index kWeightsVersion = 1;
constexpr const char* kFormatVersionKey = "format_version";

Path file_at(const Path& path) {
  return std::filesystem::is_directory(path) ? path / kWeightsFileName : path;
}

/// A number, or a list of them.
Json per_channel(const std::vector<double>& values) {
  return values.size() == 1 ? Json(values.front()) : Json(values);
}
std::vector<double> per_channel(const Json& stored, const Bounds<double>& bounds, const Shape& input) {
  std::vector<double> values;
  for (const Json& value : stored) values.push_back(json_number(value, bounds));  // A number is its own list.
  if (values.size() != 1 && std::ssize(values) != input.channels) throw Error("it has other channels");
  return values;
}

const std::map<std::string, Scale::Kind> kScaleKinds{{"auto", Scale::Kind::open},
                                                     {"pixels", Scale::Kind::pixels},
                                                     {"numbers", Scale::Kind::numbers},
                                                     {"fixed", Scale::Kind::fixed}};

Scale scale_in(const Json& preprocessing) {
  if (!preprocessing.contains("scale")) return {Scale::Kind::by_type};
  const Json& stored = preprocessing["scale"];
  return {kScaleKinds.at(stored.at("kind")), json_number(stored.value("divisor", Json(1)), kDivisor)};
}

/// Transposes each of the filters, which come as [rows][columns].
void turn_filters(Index filters, Index rows, Index columns, const float* from, float* to) {
  constexpr Index kWorthThreads = 1 << 16, kAhead = 1024;
  const Index size = rows * columns;
#pragma omp parallel for if (filters * size >= kWorthThreads)
  for (Index filter = 0; filter < filters; ++filter) {
    const float* source = from + filter * size;
    float* target = to + filter * size;
    if (rows == 1 || columns == 1) {
      std::copy_n(source, size, target);
      continue;
    }
    const Index whole_rows = rows / 4 * 4, whole_columns = columns / 4 * 4;
    for (Index row = 0; row < whole_rows; row += 4) {
      for (Index column = 0; column < whole_columns; column += 4) {
        const float* at = source + row * columns + column;
        __builtin_prefetch(source + row * columns + 4 * column + kAhead);
        __builtin_prefetch(target + size + row * columns + 4 * column, 1);  // The next filter's, in order.
        transpose_four(at, at + columns, at + 2 * columns, at + 3 * columns, target + column * rows + row,
                       rows);
      }
    }
    for (Index column = 0; column < columns; ++column) {
      for (Index row = column < whole_columns ? whole_rows : 0; row < rows; ++row)
        target[column * rows + row] = source[row * columns + column];
    }
  }
}

}  // namespace

void to_pytorch(const ParameterSpec& spec, const float* ours, float* theirs) {
  turn_filters(spec.count, spec.filter.pixels(), spec.filter.channels, ours, theirs);
}

void from_pytorch(const ParameterSpec& spec, const float* theirs, float* ours) {
  turn_filters(spec.count, spec.filter.channels, spec.filter.pixels(), theirs, ours);
}

std::vector<Index> pytorch_extents(const ParameterSpec& spec, Index dimensions) {
  using Role = ParameterSpec::Role;
  if (spec.role == Role::dense_weight || spec.role == Role::table || spec.role == Role::recurrent)
    return {spec.count, spec.filter.size()};
  if (spec.role == Role::free || spec.role == Role::constant) return spec.extents;
  if (spec.role != Role::conv_weight) return {spec.count};
  std::vector<Index> extents{spec.count, spec.filter.channels, spec.filter.depth, spec.filter.height,
                             spec.filter.width};
  extents.erase(extents.begin() + 2, extents.end() - dimensions);
  return extents;
}

std::string text_of(const Preprocessing& preprocessing) {
  Json stored{{"mean", per_channel(preprocessing.mean)},
              {"deviation", per_channel(preprocessing.deviation)},
              {"logarithm", preprocessing.logarithm},
              {"transpose", preprocessing.transpose},
              {"label_offset", preprocessing.label_offset}};
  for (const auto& [name, kind] : kScaleKinds) {
    if (kind == preprocessing.scale.kind)
      stored["scale"] = {{"kind", name}, {"divisor", preprocessing.scale.divisor}};
  }
  return stored.dump();
}

Preprocessing parse_preprocessing(const std::string& text, const Shape& input, const Path& path) {
  try {
    const Json stored = parse_json(text);
    return {per_channel(stored.at("mean"), kMean, input),
            per_channel(stored.at("deviation"), kDeviation, input),
            stored.value("transpose", false),
            json_number(stored.value("label_offset", Json(0)), kLabelOffset),
            stored.value("logarithm", false),
            scale_in(stored)};
  } catch (const std::exception&) {
    throw Error("{} is damaged: its metadata has no preprocessing", path.string());
  }
}

std::string text_of(const Headings& headings) {
  return json_text(Json{{"inputs", headings.inputs}, {"answers", headings.answers}});
}

Headings parse_headings(const std::string& text, const Path& path) {
  try {
    const Json stored = parse_json(text);
    return {stored.at("inputs"), stored.at("answers")};
  } catch (const std::exception&) {
    throw Error("{} is damaged: its metadata has no list of columns", path.string());
  }
}

std::vector<std::string> parse_class_names(const std::string& text, const Path& path) {
  try {
    return parse_json(text);
  } catch (const std::exception&) {
    throw Error("{} is damaged: its metadata has no list of classes", path.string());
  }
}

void require_class_count(const std::vector<std::string>& names, const Model& model, const Path& path) {
  if (std::ssize(names) == model.outputs()) return;
  throw Error("{} is damaged: it names {}, but its model has {}", path.string(),
              counted(std::ssize(names), "class"), model.outputs());
}

std::vector<std::string> class_names_of(const Model& model) {
  return model.names_classes() && model.class_names.empty() ? numbered_classes(model.outputs())
                                                            : model.class_names;
}

Scale scale_for_bare_weights(const Model& model) {
  const Scale& own = model.preprocessing.scale;
  return own.kind == Scale::Kind::open && model.graph.input().height == 1 ? Scale{Scale::Kind::by_type} : own;
}

TrainedModel as_it_starts(const Model& model) {
  return {model, class_names_of(model), model.starting_weights()};
}

void add_tensors(const Graph& graph, const std::vector<float>& flat, const std::string& prefix,
                 TensorFile& file) {
  for (const Parameter& parameter : graph.parameters()) {
    StoredTensor& tensor = file.tensors[prefix + parameter.name];
    tensor = {pytorch_extents(parameter.spec, graph.dimensions()), std::vector<float>(parameter.spec.size())};
    to_pytorch(parameter.spec, &flat[parameter.offset], tensor.values.data());
  }
}

TensorFile to_tensor_file(const TrainedModel& trained) {
  const Json data{{"input", trained.model.fields.input},
                  {"label", trained.model.fields.label},
                  {"seed", trained.model.recipe.seed}};
  TensorFile file;
  file.metadata = {{"format", "pt"},
                   {"producer", "pragmanet"},
                   {kFormatVersionKey, std::to_string(kWeightsVersion)},
                   {"model", yaml_of(*trained.model.spec)},
                   {"classes", Json(trained.class_names).dump()},
                   {"preprocessing", text_of(trained.model.preprocessing)},
                   {"data", json_text(data)}};
  if (const Headings& headings = trained.model.fields.headings; headings != Headings{})
    file.metadata["columns"] = text_of(headings);
  add_tensors(trained.model.graph, trained.weights, "", file);
  return file;
}

void save_trained_model(const Path& path, const TrainedModel& trained) {
  write_safetensors(path, to_tensor_file(trained));
}

WeightsFile::WeightsFile(const Path& path) : WeightsFile(file_at(path), read_safetensors(file_at(path))) {}

WeightsFile::WeightsFile(Path path, TensorFile file) : path_(std::move(path)), file_(std::move(file)) {
  if (file_.metadata["producer"] != "pragmanet") {
    file_.metadata.clear();
  } else if (const std::string& version = file_.metadata[kFormatVersionKey];
             version != std::to_string(kWeightsVersion)) {
    throw Error("{} has format version '{}', and this program reads version {}; use a newer PragmaNet",
                path_.string(), version, kWeightsVersion);
  }
}

Index WeightsFile::outputs_for(const Graph& graph) const {
  if (graph.parameter_count() == 0) return 0;
  const auto found = file_.tensors.find(graph.parameters().back().name);
  if (found == file_.tensors.end() || found->second.extents.empty()) return 0;
  return found->second.extents.front() <= limits::kExtent ? found->second.extents.front() : 0;
}

std::vector<std::string> WeightsFile::class_names() const {
  return describes_itself() ? parse_class_names(metadata("classes"), path_) : std::vector<std::string>{};
}

std::string WeightsFile::metadata(const std::string& key) const {
  return file_.metadata.contains(key) ? file_.metadata.at(key) : "";
}

std::vector<float> WeightsFile::weights_for(const Graph& graph) const {
  const std::vector<Parameter> parameters = graph.parameters();
  std::vector<std::string> stored;
  stored.reserve(file_.tensors.size());
  for (const auto& entry : file_.tensors) {
    if (!file_.metadata.contains("checkpoint_version") || !entry.first.starts_with("optimizer/"))
      stored.push_back(entry.first);
  }
  std::set<std::string> unused(stored.begin(), stored.end());
  for (const auto& [name, spec, offset] : parameters) {
    unused.erase(name);
    if (!file_.tensors.contains(name))
      throw Error("{} has no tensor '{}'; it has: {}", path_.string(), name, listed(stored));
    const StoredTensor& tensor = file_.tensors.at(name);
    if (tensor.extents != pytorch_extents(spec, graph.dimensions())) {
      throw Error("{}: '{}' has the shape {}, but the model needs {}", path_.string(), name,
                  Json(tensor.extents).dump(), Json(pytorch_extents(spec, graph.dimensions())).dump());
    }
    if (!std::ranges::all_of(tensor.values, [](float value) { return std::isfinite(value); })) {
      throw Error("{}: '{}' holds a weight that is not finite", path_.string(), name);
    }
  }
  if (!unused.empty())
    throw Error("{} has the tensor '{}', which the model has no place for", path_.string(), *unused.begin());
  return state_for(graph, "");
}

std::vector<float> WeightsFile::state_for(const Graph& graph, const std::string& prefix) const {
  const std::vector<Parameter> parameters = graph.parameters();
  if (parameters.empty() || !file_.tensors.contains(prefix + parameters.front().name)) return {};
  std::vector<float> flat(graph.flat_size());
  for (const Parameter& parameter : parameters) {
    const auto found = file_.tensors.find(prefix + parameter.name);
    if (found == file_.tensors.end() || std::ssize(found->second.values) != parameter.spec.size())
      throw Error("{} is damaged: '{}' does not fit its model", path_.string(), prefix + parameter.name);
    from_pytorch(parameter.spec, found->second.values.data(), &flat[parameter.offset]);
  }
  return flat;
}

Model WeightsFile::stored_model() const {
  if (!file_.metadata.contains("model")) {
    throw Error("{} holds bare weights; say which model they belong to with --model", path_.string());
  }
  Model model = parse_model(file_.metadata.at("model"), path_.string() + " (its model)");
  model.preprocessing = parse_preprocessing(metadata("preprocessing"), model.graph.input(), path_);
  if (file_.metadata.contains("columns")) model.fields.headings = parse_headings(metadata("columns"), path_);
  try {
    const Json data =
        file_.metadata.contains("data") ? parse_json(file_.metadata.at("data")) : Json::object();
    model.fields.input = data.value("input", model.fields.input);
    model.fields.label = data.value("label", model.fields.label);
    model.recipe.seed = json_number(data.value("seed", Json(0)), kSeed);
  } catch (const std::exception&) {
    throw Error("{} is damaged: its metadata does not say how its data was read", path_.string());
  }
  return model;
}

TrainedModel WeightsFile::trained_model(const std::optional<Model>& model) const {
  if (model && describes_itself()) throw Error("{} holds its own model; leave --model out", path_.string());
  TrainedModel trained{model ? *model : stored_model(), class_names(), {}};
  if (const Index outputs = outputs_for(trained.model.graph); model && model->follows_data && outputs > 0) {
    trained.model = fit_to_data(trained.model, outputs, trained.model.graph.input());
  }
  trained.weights = weights_for(trained.model.graph);
  trained.model.follows_features = false;
  if (model) trained.model.preprocessing.scale = scale_for_bare_weights(*model);
  if (!trained.model.names_classes()) return trained;
  if (trained.class_names.empty()) trained.class_names = numbered_classes(trained.model.outputs());
  require_class_count(trained.class_names, trained.model, path_);
  return trained;
}

}  // namespace pragmanet
