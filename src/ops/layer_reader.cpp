#include "ops/layer_reader.hpp"

#include <algorithm>
#include <array>

namespace pragmanet {
namespace {

/// PyTorch's rule: the last window may hang over the end, but must start inside the input.
void round_up(Slide& slide, Index extent) {
  const Index room = slide.before + extent + slide.after - slide.span();
  const Index last_start = (room + slide.stride - 1) / slide.stride * slide.stride;
  if (room + slide.stride > 0 && last_start < slide.before + extent) slide.overhang = last_start - room;
}

using Read = Operation (*)(const LayerReader&);

const std::map<std::string, Read>& readers() {
  static const auto by_type = [] {
    std::map<std::string, Read> all;
    for_each_kind([&]<class Op>(const Op&) {
      const Read read = [](const LayerReader& in) -> Operation { return Op::read(in); };
      if constexpr (requires { Op::kTypes; }) {
        for (const char* type : Op::kTypes) all.emplace(type, read);
      } else {
        all.emplace(Op::kName, read);
      }
    });
    return all;
  }();
  return by_type;
}

}  // namespace

std::vector<std::string> LayerReader::types() {
  std::vector<std::string> names;
  for (const auto& entry : readers()) names.push_back(entry.first);
  return names;
}

Operation LayerReader::read() const {
  Operation operation = choice("type", readers())(*this);
  require(outputs_of(operation).front().shape.volume() <= limits::kSample, "",
          "this layer's output has over 2^30 elements for one sample");
  for (const ParameterSpec& spec : parameters_of(operation))
    require(spec.count * spec.filter.volume() <= limits::kLayerWeights, "",
            "this layer has over 2^40 weights");
  return operation;
}

void LayerReader::allow(std::vector<std::string> keys) const {
  keys.insert(keys.begin(), {"name", "type", "from", "repeat", "tensors"});
  Section::allow(keys);
}

Activation LayerReader::activation(const std::string& key) const {
  using Kind = Activation::Kind;
  const Kind kind = choice<Kind>(key,
                                 {{"none", Kind::none},
                                  {"relu", Kind::relu},
                                  {"leaky_relu", Kind::leaky_relu},
                                  {"sigmoid", Kind::sigmoid},
                                  {"tanh", Kind::tanh},
                                  {"selu", Kind::selu}},
                                 Kind::none);
  require(!has("slope") || kind == Kind::leaky_relu, "slope", "only leaky_relu has a slope");
  require(!has("scale") || kind == Kind::tanh, "scale", "only tanh has a scale");
  return {kind, static_cast<float>(kind == Kind::leaky_relu ? number("slope", kPositive, 0.01)
                                                            : number("scale", kPositive, 1))};
}

const Shape& LayerReader::only_input() const {
  require(inputs.size() == 1, "from",
          "this type of layer reads one input; join several with add, mean or concat");
  return inputs.front().shape;
}

Shape LayerReader::branches(bool any_channels) const {
  require(inputs.size() > 1, "from", "this type of layer needs at least two inputs, such as 'from: [a, b]'");
  const auto& [first_name, first] = inputs.front();
  for (const auto& [name, shape] : inputs) {
    require((any_channels ? shape.with_channels(first.channels) : shape) == first, "from",
            "the branches do not match: '{}' gives {}, but '{}' gives {}", first_name, to_string(first), name,
            to_string(shape));
  }
  return first;
}

Index LayerReader::width(const std::string& key) const {
  if (!has(key) || text(key) != "classes") return number(key, kExtent);
  require(classes.has_value(), key, "this needs a line such as 'classes: 10' at the top of the file");
  follows_data = true;
  return classes.value();
}

std::vector<float> LayerReader::per_channel(const std::string& key, double otherwise) const {
  std::vector<double> values = has(key) ? numbers(key, kFloat) : std::vector{otherwise};
  const Index channels = only_input().channels;
  if (values.size() == 1) values.resize(channels, values.front());
  require(std::ssize(values) == channels, key, "'{}' needs one number, or one for each of {}", key,
          counted(channels, "channel"));
  return {values.begin(), values.end()};
}

std::vector<Index> LayerReader::per_axis(const std::string& key, const Bounds<Index>& bounds,
                                         std::vector<Index> otherwise) const {
  std::vector<Index> values = has(key) || otherwise.empty() ? numbers(key, bounds) : std::move(otherwise);
  if (values.size() == 1) values.resize(dimensions, values.front());
  require(std::ssize(values) == dimensions, key, "'{}' needs one number, or one for each of the input's {}",
          key, counted(dimensions, "dimension"));
  return values;
}

Shape LayerReader::shape(const std::string& key) const {
  std::vector<Index> sides = numbers(key, Bounds<Index>{1, limits::kSample, "a whole number from 1 to 2^30"});
  require(sides.size() <= 4, key, "'{}' has the channels, and up to three more numbers", key);
  sides.insert(sides.begin() + 1, 4 - sides.size(), 1);
  const Shape shape{sides[0], sides[2], sides[3], sides[1]};
  require(shape.volume() <= limits::kSample, key, "the limit is 2^30 elements");
  return shape;
}

Window LayerReader::slides(bool pools) const {
  const Shape& input = only_input();
  const std::array all_extents{input.depth, input.height, input.width};
  const std::vector<Index> extents(all_extents.end() - dimensions, all_extents.end());
  const bool whole = pools && has("size") && texts("size") == std::vector<std::string>{"all"};
  const std::vector<Index> sizes = whole ? extents : per_axis("size", kExtent, {});
  const std::vector<Index> strides = per_axis("stride", kExtent, pools ? sizes : std::vector<Index>{1});
  const std::vector<Index> before = per_axis("padding", kPadding, {0}),
                           after = per_axis("padding_after", kPadding, before);
  const std::vector<Index> dilations = per_axis("dilation", kExtent, {1});
  const bool rounds_up = flag("round", false, "down", "up");

  std::array<Slide, 3> slides;
  for (Index axis = 0; axis < dimensions; ++axis) {
    Slide& slide = slides[3 - dimensions + axis] = {sizes[axis], strides[axis], before[axis], after[axis],
                                                    dilations[axis]};
    if (pools && std::max(slide.before, slide.after) >= slide.size) {
      throw error_at("padding", "the padding must be less than the size, or a window would hold no pixel");
    }
    if (rounds_up) round_up(slide, extents[axis]);
    const Index extent = extents[axis],
                risky = pools && slide.dilation > extent ? slide.positions(extent) : 0;
    for (Index position = 0; position < risky && slide.pixel(position) < 0; ++position)
      require(slide.elements_on(position, extent) > 0, "dilation", "a window would step over the input's {}",
              counted(extent, "pixel"));
  }
  return {slides[0], slides[1], slides[2]};
}

Window LayerReader::window(bool pools) const {
  const Window window = slides(pools);
  const std::array slides{window.depth, window.height, window.width};
  const Shape padded = window.padded(only_input());
  const std::array room{padded.depth, padded.height, padded.width};
  for (Index axis = 0; axis < 3; ++axis) {
    if (slides[axis].span() <= room[axis] + slides[axis].overhang) continue;
    throw error_at(
        "size",
        fmt::format("a window of size {} does not fit the layer's input, which is {} with padding; shrink "
                    "the window or raise the padding",
                    slides[axis].span(),
                    fmt::format("{}{} x {}", dimensions == 3 ? fmt::format("{} x ", padded.depth) : "",
                                padded.height, padded.width)));
  }
  if (padded.volume() > limits::kSample)
    throw error("with padding, this layer's input has over 2^30 elements");
  return window;
}

Window LayerReader::border() const {
  const std::vector<Index> before = per_axis("padding", kPadding, {}),
                           after = per_axis("padding_after", kPadding, before);
  std::array<Slide, 3> slides;
  for (Index axis = 0; axis < dimensions; ++axis)
    slides[3 - dimensions + axis] = {1, 1, before[axis], after[axis]};
  return {slides[0], slides[1], slides[2]};
}

}  // namespace pragmanet
