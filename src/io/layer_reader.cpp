#include "io/layer_reader.hpp"

#include <algorithm>
#include <array>

namespace pragmanet {
namespace {

using Kind = Activation::Kind;
using Reader = const LayerReader&;

constexpr Bounds<Index> kVocabulary{1, limits::kVocabulary, "a whole number from 1 to 2^24"};
constexpr Bounds<double> kRate{0, 0.999, "a number from 0 to 0.999"};
constexpr Bounds<double> kFloat{std::numeric_limits<float>::lowest(), std::numeric_limits<float>::max(),
                                "a number that a float can hold"};

const std::map<std::string, Kind>& kinds() {
  static const std::map<std::string, Kind> names{
      {"none", Kind::none},       {"relu", Kind::relu}, {"leaky_relu", Kind::leaky_relu},
      {"sigmoid", Kind::sigmoid}, {"tanh", Kind::tanh}, {"selu", Kind::selu}};
  return names;
}

void allow(Reader in, std::vector<std::string> keys) {
  keys.insert(keys.begin(), {"name", "type", "from", "repeat", "tensors"});
  in.layer.allow(keys);
}

const Shape& only_input(Reader in) {
  if (in.inputs.size() > 1)
    throw in.layer.error_at("from",
                            "this type of layer reads one input; join several with add, mean or concat");
  return in.inputs.front().shape;
}

Activation activation_of(Reader in, Kind kind) {
  if (in.layer.has("slope") && kind != Kind::leaky_relu)
    throw in.layer.error_at("slope", "only leaky_relu has a slope");
  if (in.layer.has("scale") && kind != Kind::tanh) throw in.layer.error_at("scale", "only tanh has a scale");
  return {kind, static_cast<float>(kind == Kind::leaky_relu ? in.layer.number("slope", kPositive, 0.01)
                                                            : in.layer.number("scale", kPositive, 1))};
}

Activation activation(Reader in) {
  return activation_of(in, in.layer.choice("activation", kinds(), Kind::none));
}

bool with_relu(Reader in) {
  return in.layer.choice<bool>("activation", {{"none", false}, {"relu", true}}, false);
}

Index width(Reader in, const std::string& key) {
  if (!in.layer.has(key) || in.layer.text(key) != "classes") return in.layer.number(key, kExtent);
  if (!in.classes)
    throw in.layer.error_at(key, "this needs a line such as 'classes: 10' at the top of the file");
  in.follows_data = true;
  return *in.classes;
}

/// One number for all axes, or one for each, outermost first.
std::vector<Index> per_axis(Reader in, const std::string& key, const Bounds<Index>& bounds,
                            std::vector<Index> otherwise) {
  std::vector<Index> values =
      in.layer.has(key) || otherwise.empty() ? in.layer.numbers(key, bounds) : std::move(otherwise);
  if (values.size() == 1) values.resize(in.dimensions, values.front());
  if (std::ssize(values) != in.dimensions) {
    throw in.layer.error_at(key, fmt::format("'{}' needs one number, or one for each of the input's {}", key,
                                             counted(in.dimensions, "dimension")));
  }
  return values;
}

/// PyTorch's rule: the last window may hang over the end, but must start inside the input.
void round_up(Slide& slide, Index extent) {
  const Index room = slide.before + extent + slide.after - slide.size;
  const Index last_start = (room + slide.stride - 1) / slide.stride * slide.stride;
  if (room + slide.stride > 0 && last_start < slide.before + extent) slide.overhang = last_start - room;
}

Window window(Reader in, bool pools) {
  const Shape& input = only_input(in);
  const std::array all_extents{input.depth, input.height, input.width};
  const std::vector<Index> extents(all_extents.end() - in.dimensions, all_extents.end());
  const bool whole =
      pools && in.layer.has("size") && in.layer.texts("size") == std::vector<std::string>{"all"};
  const std::vector<Index> sizes = whole ? extents : per_axis(in, "size", kExtent, {});
  const std::vector<Index> strides = per_axis(in, "stride", kExtent, pools ? sizes : std::vector<Index>{1});
  const std::vector<Index> before = per_axis(in, "padding", kPadding, {0}),
                           after = per_axis(in, "padding_after", kPadding, before);
  const std::vector<Index> dilations = per_axis(in, "dilation", kExtent, {1});
  const bool rounds_up = in.layer.choice<bool>("round", {{"down", false}, {"up", true}}, false);

  std::array<Slide, 3> slides;
  for (Index axis = 0; axis < in.dimensions; ++axis) {
    Slide& slide = slides[3 - in.dimensions + axis] = {sizes[axis], strides[axis], before[axis], after[axis],
                                                       dilations[axis]};
    if (pools && std::max(slide.before, slide.after) >= slide.size) {
      throw in.layer.error_at("padding",
                              "the padding must be less than the size, or a window would hold no pixel");
    }
    if (rounds_up) round_up(slide, extents[axis]);
  }
  const Window window{slides[0], slides[1], slides[2]};
  const Shape padded = window.padded(input);
  const std::array room{padded.depth, padded.height, padded.width};
  for (Index axis = 0; axis < 3; ++axis) {
    if (slides[axis].span() <= room[axis] + slides[axis].overhang) continue;
    throw in.layer.error_at(
        "size",
        fmt::format("a window of size {} does not fit the layer's input, which is {} with padding; shrink "
                    "the window or raise the padding",
                    slides[axis].span(),
                    fmt::format("{}{} x {}", in.dimensions == 3 ? fmt::format("{} x ", padded.depth) : "",
                                padded.height, padded.width)));
  }
  if (padded.volume() > limits::kSample)
    throw in.layer.error("with padding, this layer's input has over 2^30 elements");
  return window;
}

Operation conv(Reader in) {
  allow(in, {"filters", "size", "stride", "padding", "padding_after", "dilation", "groups", "bias",
             "activation", "slope", "scale"});
  const Conv op{only_input(in), width(in, "filters"),        window(in, false),
                activation(in), in.layer.flag("bias", true), in.layer.number("groups", kExtent, 1)};
  if (op.input.channels % op.groups != 0 || op.filters % op.groups != 0) {
    throw in.layer.error_at(
        "groups", fmt::format("{} groups must divide both the {} channels and the {} filters", op.groups,
                              op.input.channels, op.filters));
  }
  return op;
}

Operation max_pool(Reader in) {
  allow(in, {"size", "stride", "padding", "padding_after", "round"});
  return MaxPool{only_input(in), window(in, true)};
}

Operation average_pool(Reader in) {
  allow(in, {"size", "stride", "padding", "padding_after", "round", "count_padding"});
  return AveragePool{only_input(in), window(in, true), in.layer.flag("count_padding", true)};
}

Operation dense(Reader in) {
  allow(in, {"outputs", "bias", "activation", "slope", "scale"});
  return Dense{only_input(in), width(in, "outputs"), activation(in), in.layer.flag("bias", true)};
}

Operation activate(Reader in) {
  allow(in, {"slope", "scale"});
  return Activate{only_input(in), activation_of(in, in.layer.choice("type", kinds()))};
}

std::vector<float> per_channel(Reader in, const std::string& key, double otherwise) {
  std::vector<double> values = in.layer.has(key) ? in.layer.numbers(key, kFloat) : std::vector{otherwise};
  const Index channels = only_input(in).channels;
  if (values.size() == 1) values.resize(channels, values.front());
  if (std::ssize(values) != channels)
    throw in.layer.error_at(
        key, fmt::format("'{}' needs one number, or one for each of {}", key, counted(channels, "channel")));
  return {values.begin(), values.end()};
}

Operation rescale(Reader in) {
  allow(in, {"scale", "shift", "least", "most"});
  Rescale op{only_input(in), per_channel(in, "scale", 1), per_channel(in, "shift", 0)};
  op.least = in.layer.number("least", kFloat, op.least);
  op.most = in.layer.number("most", kFloat, op.most);
  if (op.least > op.most) throw in.layer.error_at("least", "the lower bound is above the upper one");
  return op;
}

Operation pad(Reader in) {
  allow(in, {"padding", "padding_after", "value"});
  const std::vector<Index> before = per_axis(in, "padding", kPadding, {}),
                           after = per_axis(in, "padding_after", kPadding, before);
  std::array<Slide, 3> slides;
  for (Index axis = 0; axis < in.dimensions; ++axis)
    slides[3 - in.dimensions + axis] = {1, 1, before[axis], after[axis]};
  return Pad{only_input(in),
             {slides[0], slides[1], slides[2]},
             static_cast<float>(in.layer.number("value", kFloat, 0))};
}

Operation lrn(Reader in) {
  allow(in, {"size", "alpha", "beta", "k"});
  const Lrn op{only_input(in), in.layer.number("size", kExtent, 5),
               in.layer.number("alpha", kNonNegative, 1e-4), in.layer.number("beta", kNonNegative, 0.75),
               in.layer.number("k", kPositive, 1)};
  if (op.size % 2 == 0) throw in.layer.error_at("size", "the size must be odd, so that it has a middle");
  return op;
}

Operation dropout(Reader in) {
  allow(in, {"rate"});
  return Dropout{only_input(in), in.layer.number("rate", kRate, 0.5), in.number};
}

Operation batch_norm(Reader in) {
  allow(in, {"activation", "epsilon", "momentum"});
  return BatchNorm{only_input(in), with_relu(in), in.layer.number("epsilon", kPositive, 1e-5),
                   in.layer.number("momentum", kMomentum, 0.1)};
}

/// The first branch's shape, which the others must share, perhaps apart from their channels.
Shape branches(Reader in, bool any_channels) {
  if (in.inputs.size() < 2)
    throw in.layer.error_at("from", "this type of layer needs at least two inputs, such as 'from: [a, b]'");
  const auto& [first_name, first] = in.inputs.front();
  for (const auto& [name, shape] : in.inputs) {
    if ((any_channels ? shape.with_channels(first.channels) : shape) == first) continue;
    throw in.layer.error_at("from", fmt::format("the branches do not match: '{}' gives {}, but '{}' gives {}",
                                                first_name, to_string(first), name, to_string(shape)));
  }
  return first;
}

Operation add(Reader in) {
  allow(in, {"activation"});
  return Join{branches(in, false), std::ssize(in.inputs), with_relu(in)};
}

Operation mean(Reader in) {
  allow(in, {"activation", "drop"});
  return Join{branches(in, false),
              std::ssize(in.inputs),
              with_relu(in),
              true,
              in.layer.number("drop", kRate, 0),
              in.number};
}

Operation multiply(Reader in) {
  allow(in, {});
  if (in.inputs.size() != 2)
    throw in.layer.error_at("from", "a product has two inputs, such as 'from: [a, b]'");
  const Shape& first = in.inputs.front().shape;
  const bool per_channel = first.pixels() > 1 && in.inputs.back().shape == Shape{first.channels};
  return Multiply{per_channel ? first : branches(in, false), per_channel};
}

Operation concat(Reader in) {
  allow(in, {});
  Concat op{branches(in, true)};
  for (const LayerReader::Input& input : in.inputs) op.channels.push_back(input.shape.channels);
  if (op.output().channels > limits::kExtent)
    throw in.layer.error_at("from", fmt::format("the limit is {} channels", limits::kExtent));
  return op;
}

Operation embedding(Reader in) {
  allow(in, {"vocabulary", "width"});
  if (only_input(in).channels != 1)
    throw in.layer.error(
        fmt::format("an embedding takes tokens, in one channel, but gets {}", to_string(only_input(in))));
  return Embedding{only_input(in), in.layer.number("vocabulary", kVocabulary),
                   in.layer.number("width", kExtent)};
}

Operation lstm(Reader in) {
  allow(in, {"width", "peepholes", "output"});
  const Shape& input = only_input(in);
  if (input.pixels() != input.width)
    throw in.layer.error(fmt::format("an LSTM takes a sequence, of height 1, but gets {}", to_string(input)));
  const Lstm op{input, in.layer.number("width", kExtent), in.layer.flag("peepholes", false),
                in.layer.choice<bool>("output", {{"all", false}, {"last", true}}, false)};
  if (4.0 * op.hidden * input.width > limits::kSample)
    throw in.layer.error("this layer's gates have over 2^30 elements for one sample");
  return op;
}

Operation softmax(Reader in) {
  allow(in, {"smoothing"});
  if (only_input(in).pixels() != 1) {
    throw in.layer.error(
        fmt::format("softmax takes one score for each class, but gets {}; put a dense layer before it",
                    to_string(only_input(in))));
  }
  return SoftmaxLoss{only_input(in), in.layer.number("smoothing", kRate, 0)};
}

Operation distance(Reader in) {
  allow(in, {"target"});
  return DistanceLoss{only_input(in), lower_case(in.layer.text("type")) == "squared_error"};
}

const std::map<std::string, Operation (*)(Reader)>& readers() {
  static const std::map<std::string, Operation (*)(Reader)> by_type{{"conv", conv},
                                                                    {"maxpool", max_pool},
                                                                    {"avgpool", average_pool},
                                                                    {"dense", dense},
                                                                    {"relu", activate},
                                                                    {"leaky_relu", activate},
                                                                    {"sigmoid", activate},
                                                                    {"tanh", activate},
                                                                    {"selu", activate},
                                                                    {"rescale", rescale},
                                                                    {"pad", pad},
                                                                    {"multiply", multiply},
                                                                    {"lrn", lrn},
                                                                    {"dropout", dropout},
                                                                    {"batchnorm", batch_norm},
                                                                    {"add", add},
                                                                    {"mean", mean},
                                                                    {"concat", concat},
                                                                    {"embedding", embedding},
                                                                    {"lstm", lstm},
                                                                    {"softmax", softmax},
                                                                    {"squared_error", distance},
                                                                    {"absolute_error", distance}};
  return by_type;
}

}  // namespace

std::vector<std::string> LayerReader::types() {
  std::vector<std::string> names;
  for (const auto& entry : readers()) names.push_back(entry.first);
  return names;
}

Operation LayerReader::read() const {
  Operation operation = layer.choice("type", readers())(*this);
  if (outputs_of(operation).front().shape.volume() > limits::kSample)
    throw layer.error("this layer's output has over 2^30 elements for one sample");
  for (const ParameterSpec& spec : parameters_of(operation)) {
    if (spec.count * spec.filter.volume() > limits::kLayerWeights)
      throw layer.error("this layer has over 2^40 weights");
  }
  return operation;
}

}  // namespace pragmanet
