#include "nn/spec/model_reader.hpp"

#include <algorithm>

#include "core/files.hpp"

namespace pragmanet {
namespace {

constexpr Index kModelVersion = 1;

/// It goes into the name of a run's folder.
std::string read_name(const Section& top, const std::string& file) {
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

/// The declared parameters, with any settings in place of their values.
Section::Values read_parameters(const Section& top, const ModelSettings& settings, const std::string& file) {
  Section::Values values;
  std::vector<std::string> names;
  if (top.has("parameters")) names = top.section("parameters").keys();
  for (const std::string& name : names) values[name] = top.section("parameters").text(name);
  if (top.has("classes")) names.emplace_back("classes");
  for (const auto& [name, value] : settings) {
    if (std::ranges::count(names, name) == 0) {
      throw UsageError("{} has no parameter '{}'; it has {}", file, name,
                       names.empty() ? "none" : listed(names));
    }
    if (name != "classes") values[name] = value;
  }
  return values;
}

Model read_input(const Section& input) {
  input.allow({"channels", "depth", "height", "width", "mean", "deviation", "scale", "logarithm", "resize",
               "fit", "filter", "layout"});
  const Index dimensions = input.has("depth") ? 3 : input.has("height") ? 2 : 1;
  const Shape shape{input.number("channels", kExtent), dimensions > 1 ? input.number("height", kExtent) : 1,
                    dimensions > 1 ? input.number("width", kExtent) : input.number("width", kExtent, 1),
                    input.number("depth", kExtent, 1)};
  Model model{.graph = Graph(shape, dimensions), .picture = shape};
  if (input.has("resize")) {
    model.picture.height = model.picture.width = input.number("resize", kExtent);
    if (dimensions != 2 || model.picture.width < std::max(shape.height, shape.width)) {
      throw input.error_at("resize", "only images are resized, and to at least the input's height and width");
    }
  }
  if (model.picture.volume() > limits::kSample)
    throw input.error("the input has more elements than the limit of 2^30");
  const auto per_channel = [&](const std::string& key, const Bounds<double>& bounds,
                               std::vector<double>& values) {
    if (input.has(key)) values = input.numbers(key, bounds);
    if (values.size() > 1 && std::ssize(values) != shape.channels) {
      throw input.error_at(key, fmt::format("'{}' has {} numbers, but the input has {}", key, values.size(),
                                            counted(shape.channels, "channel")));
    }
  };
  per_channel("mean", kMean, model.preprocessing.mean);
  per_channel("deviation", kDeviation, model.preprocessing.deviation);
  model.preprocessing.logarithm = input.flag("logarithm", false);
  if (input.has("scale")) model.preprocessing.scale = {Scale::Kind::fixed, input.number("scale", kDivisor)};
  model.resizing = {input.choice("filter", filters_by_name(), Resizing::Filter::area),
                    input.flag("fit", false, "stretch", "shorter_side")};
  if (input.has("layout"))
    model.channels_last = input.flag("layout", false, "channels_first", "channels_last");
  return model;
}

Fields read_fields(const Section& data) {
  data.allow({"input", "label", "raw"});
  return {data.has("input") ? data.text("input") : "", data.has("label") ? data.text("label") : "",
          data.choice<Element>(
              "raw", {{"uint8", Element::uint8}, {"int16", Element::int16}, {"float32", Element::float32}},
              Element::uint8)};
}

Spec with_settings_written_in(const Spec& given, const Model& model) {
  Spec spec;
  spec.origin = given.origin;
  spec["version"] = kModelVersion;
  spec["name"] = model.name;
  if (model.has_classes()) spec["classes"] = model.head_width();
  for (const auto& [name, value] : model.settings) spec["parameters"][name] = value;
  for (const char* key : {"input", "data", "blocks", "layers", "train"}) {
    if (const Spec* part = given.find(key)) spec[key] = *part;
  }
  return spec;
}

void require_sense(const Section& top, std::optional<Index> classes, const Model& model) {
  if (classes && !model.has_classes())
    throw top.error_at("classes",
                       "only a model that ends in softmax, binary_cross_entropy or segmentation has classes");
  if (classes && *classes != model.head_width()) {
    throw top.error_at(
        "classes",
        fmt::format("there are {} classes, but the last layer has {}; write 'outputs: classes' there",
                    *classes, counted(model.head_width(), "output")));
  }
  if (model.segments() && (model.picture != model.graph.input() || model.resizing.keeps_aspect))
    throw top.error_at("input",
                       "a mask must cover its whole picture, so that can be stretched but not cropped");
  if (model.graph.vocabulary() > 0 &&
      (model.preprocessing != Preprocessing{} || model.picture != model.graph.input())) {
    throw top.error_at("input", "tokens can have no mean, deviation, scale, logarithm or resize");
  }
}

}  // namespace

const std::map<std::string, Resizing::Filter>& filters_by_name() {
  using enum Resizing::Filter;
  static const std::map<std::string, Resizing::Filter> filters{
      {"area", area}, {"bilinear", bilinear}, {"bicubic", bicubic}};
  return filters;
}

Model read_model(const Spec& spec, const ModelSettings& settings) {
  const std::string& file = *spec.origin.file;
  const Section bare(spec, "a model");
  if (bare.number("version", kCount, kModelVersion) > kModelVersion) {
    throw bare.error_at("version",
                        fmt::format("this program reads model files up to version {}", kModelVersion));
  }
  bare.allow({"version", "name", "parameters", "input", "data", "classes", "blocks", "layers", "train"});
  const Section top = bare.with(read_parameters(bare, settings, file));
  std::optional<Index> classes;
  if (top.has("classes"))
    classes =
        settings.contains("classes") ? kExtent.parse(settings.at("classes")) : top.number("classes", kExtent);
  if (top.has("classes") && !classes)
    throw UsageError("classes must be {}, not '{}'", kExtent.expected, settings.at("classes"));

  Model model = read_input(top.section("input"));
  model.name = read_name(top, file);
  read_graph(top, classes, model);
  require_sense(top, classes, model);
  if (top.has("data")) model.fields = read_fields(top.section("data"));
  if (top.has("train")) model.recipe = read_recipe(top.section("train"), model.graph);
  model.follows_data = model.follows_data && !settings.contains("classes");
  model.follows_features = top.values().contains("features") && !settings.contains("features") &&
                           model.graph.input().pixels() == 1;

  model.settings = top.values();
  model.spec = std::make_shared<const Spec>(with_settings_written_in(spec, model));
  return model;
}

Model fit_to_data(const Model& model, Index classes, const Shape& sample) {
  ModelSettings settings;
  if (model.has_classes() && classes != model.head_width()) settings["classes"] = std::to_string(classes);
  if (model.follows_features && sample != model.graph.input())
    settings["features"] = std::to_string(sample.size());
  if (settings.empty()) return model;
  Model fitted = read_model(*model.spec, settings);
  fitted.preprocessing = model.preprocessing;
  fitted.fields = model.fields;
  fitted.recipe = model.recipe;
  fitted.caveats = model.caveats;
  fitted.obstacles = model.obstacles;
  if (model.weights)
    fitted.weights =
        std::make_shared<const std::vector<float>>(with_new_head(model.graph, *model.weights, fitted));
  return fitted;
}

}  // namespace pragmanet
