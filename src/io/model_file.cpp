#include "io/model_file.hpp"

#include <algorithm>
#include <cctype>

#include "core/files.hpp"
#include "io/yaml_section.hpp"

namespace pragmanet {
namespace {

constexpr Index kFormatVersion = 1;
constexpr Index kLargestFile = 1 << 20;
constexpr Index kMostLayers = 2000;
constexpr double kLargestSample = 1 << 30;  // Elements of one sample's tensor.
constexpr double kLargestParameter = 0x1p40;
constexpr Bounds<Index> kExtent{1, 1 << 20, "a whole number from 1 to 1048576"};
constexpr Bounds<Index> kPadding{0, 1 << 20, "a whole number from 0 to 1048576"};
constexpr Bounds<double> kMean{-1e6, 1e6, "a number, such as 0.5"};
constexpr Bounds<double> kDeviation{1e-6, 1e6, "a number above 0, such as 0.25"};

double volume(const Shape& shape) { return 1.0 * shape.channels * shape.height * shape.width; }

/// It goes into the name of a run's folder.
std::string read_model_name(const Section& top, const std::string& file) {
  if (!top.has("name")) {
    std::string stem = Path(file).stem().string().substr(0, 100);
    std::ranges::replace_if(stem, [](char letter) { return !is_plain_name({&letter, 1}); }, '_');
    return stem;
  }
  const std::string name = top.text("name");
  if (!is_plain_name(name)) {
    throw top.error_at("name",
                       fmt::format("the name '{}' must be up to 100 ASCII letters, digits, dots, underscores "
                                   "and dashes, with no dash first",
                                   name));
  }
  return name;
}

std::string read_layer_name(const Section& layer) {
  const std::string name = layer.text("name");
  if (name.empty() || name.size() > 200 || !is_utf8(name) || printable(name) != name) {
    throw layer.error_at("name", "a layer's name must be one line of UTF-8, of 1 to 200 bytes");
  }
  return name;
}

/// Reads one layer, given the shape that comes into it.
struct LayerReader {
  const Section& layer;
  Shape input;
  std::optional<Index> classes;
  bool& follows_data;

  Activation activation() const {
    return layer.choice<Activation>("activation", {{"none", Activation::none}, {"relu", Activation::relu}},
                                    Activation::none);
  }

  Index width(const std::string& key) const {
    if (!layer.has(key) || layer.text(key) != "classes") return layer.number(key, kExtent);
    if (!classes) throw layer.error_at(key, "this needs a line such as 'classes: 10' at the top of the file");
    follows_data = true;
    return *classes;
  }

  Window window(bool steps_by_its_size) const {
    const Index size = layer.number("size", kExtent);
    const Window window{size, layer.number("stride", kExtent, steps_by_its_size ? size : 1),
                        layer.number("padding", kPadding, 0)};
    const Shape padded{input.channels, input.height + 2 * window.padding, input.width + 2 * window.padding};
    if (size > std::min(padded.height, padded.width)) {
      throw layer.error_at("size",
                           fmt::format("a window of size {} does not fit the layer's input, which is {} x {} "
                                       "with padding; shrink the window or raise the padding",
                                       size, padded.height, padded.width));
    }
    if (volume(padded) > kLargestSample)
      throw layer.error("with padding, this layer's input has over 2^30 elements");
    return window;
  }

  Operation conv() const {
    layer.allow({"name", "type", "filters", "size", "stride", "padding", "activation"});
    return Conv{input, width("filters"), window(false), activation()};
  }

  Operation max_pool() const {
    layer.allow({"name", "type", "size", "stride", "padding"});
    const MaxPool pool{input, window(true)};
    if (pool.window.padding >= pool.window.size) {
      throw layer.error_at("padding",
                           "the padding must be less than the size, or a window would hold no pixel");
    }
    return pool;
  }

  Operation dense() const {
    layer.allow({"name", "type", "outputs", "activation"});
    return Dense{input, width("outputs"), activation()};
  }

  Operation relu() const {
    layer.allow({"name", "type"});
    return Relu{input};
  }

  Operation softmax() const {
    layer.allow({"name", "type"});
    if (input.pixels() != 1) {
      throw layer.error(
          fmt::format("softmax takes one score for each class, but gets {}; put a dense layer before it",
                      to_string(input)));
    }
    return SoftmaxLoss{input};
  }

  Operation read() const {
    static const std::map<std::string, Operation (LayerReader::*)() const> types{
        {"conv", &LayerReader::conv},
        {"maxpool", &LayerReader::max_pool},
        {"dense", &LayerReader::dense},
        {"relu", &LayerReader::relu},
        {"softmax", &LayerReader::softmax}};
    if (!layer.has("type")) {  // Perhaps it is misspelt.
      layer.allow({"name", "type", "filters", "outputs", "size", "stride", "padding", "activation"});
    }
    const Operation operation = (this->*layer.choice("type", types))();
    const auto too_large = [](const ParameterSpec& spec) {
      return spec.count * volume(spec.filter) > kLargestParameter;
    };
    if (volume(outputs_of(operation).front().shape) > kLargestSample) {
      throw layer.error("this layer's output has over 2^30 elements for one image");
    }
    if (std::ranges::any_of(parameters_of(operation), too_large))
      throw layer.error("this layer has over 2^40 weights");
    return operation;
  }
};

void read_layers(const Section& top, std::optional<Index> classes, Model& model) {
  const std::vector<Section> layers = top.list("layers", "a layer");
  if (std::ssize(layers) > kMostLayers)
    throw top.error_at("layers", fmt::format("the limit is {} layers", kMostLayers));
  for (const Section& layer : layers) {
    const Operation operation = LayerReader{layer, model.graph.output(), classes, model.follows_data}.read();
    const std::string name = read_layer_name(layer);
    if (std::ranges::count(model.graph.layers(), name, &Layer::name) > 0) {
      throw layer.error_at("name", fmt::format("an earlier layer is also named '{}'", name));
    }
    if (std::holds_alternative<SoftmaxLoss>(operation) != (&layer == &layers.back())) {
      throw layer.error("the last layer, and no other, must have the type softmax");
    }
    model.graph.append(name, operation);
  }
  if (model.graph.parameter_count() == 0)
    throw top.error_at("layers", "no layer has weights; add a conv or a dense");
  if (classes && *classes != model.classes()) {
    throw top.error_at("classes",
                       fmt::format("there are {} classes, but the last layer has {}; write 'outputs: "
                                   "classes' there",
                                   *classes, counted(model.classes(), "output")));
  }
}

Recipe read_recipe(const Section& train) {
  train.allow({"epochs", "batch", "lr", "momentum", "decay", "schedule"});
  Recipe recipe;
  recipe.epochs = train.number("epochs", kEpochCount, recipe.epochs);
  recipe.batch = train.number("batch", kCount, recipe.batch);
  recipe.rate = train.number("lr", kNonNegative, recipe.rate);
  recipe.momentum = train.number("momentum", kMomentum, recipe.momentum);
  recipe.decay = train.number("decay", kNonNegative, recipe.decay);
  recipe.schedule = train.choice("schedule", schedules_by_name(), recipe.schedule);
  return recipe;
}

}  // namespace

Model parse_model(const std::string& text, const std::string& file, std::optional<Index> classes) {
  YAML::Node root = parse_yaml(text, file);
  const Section top(root, file, "a model");
  if (top.number("version", kCount, kFormatVersion) > kFormatVersion) {
    throw top.error_at("version",
                       fmt::format("this program reads model files up to version {}", kFormatVersion));
  }
  top.allow({"version", "name", "input", "classes", "layers", "train"});
  if (!classes && top.has("classes")) classes = top.number("classes", kExtent);

  const Section input = top.section("input");
  input.allow({"channels", "height", "width", "mean", "deviation"});
  const Shape shape{input.number("channels", kExtent), input.number("height", kExtent),
                    input.number("width", kExtent)};
  if (volume(shape) > kLargestSample) throw input.error("an image may have at most 2^30 elements");

  Model model{.name = read_model_name(top, file), .graph = Graph(shape)};
  model.preprocessing = {input.number("mean", kMean, 0), input.number("deviation", kDeviation, 1)};
  read_layers(top, classes, model);
  if (top.has("train")) model.recipe = read_recipe(top.section("train"));

  root["version"] = kFormatVersion;
  root["name"] = model.name;
  root["classes"] = model.classes();
  model.source = YAML::Dump(root);
  return model;
}

Model load_model(const std::string& name) {
  if (const auto found = built_in_models().find(name); found != built_in_models().end()) {
    return parse_model(found->second, name);
  }
  if (!std::filesystem::exists(name)) {
    std::vector<std::string> names;
    for (const auto& entry : built_in_models()) names.push_back(entry.first);
    throw Error("'{}' is neither a file nor a built-in model; those are: {}", name, listed(names));
  }
  if (Path(name).extension() == ".safetensors" || std::filesystem::is_directory(name)) {
    throw Error("{} is no model file; name the model, and give any weights with --init", name);
  }
  return parse_model(read_file(name, kLargestFile), name);
}

Model fit_to_classes(const Model& model, Index classes) {
  if (classes == model.classes()) return model;
  Model fitted = parse_model(model.source, model.name, classes);
  fitted.preprocessing = model.preprocessing;
  fitted.recipe = model.recipe;
  return fitted;
}

}  // namespace pragmanet
