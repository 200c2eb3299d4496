// The nodes that work element by element. Each becomes part of the layer before it if that can take it in.
#include <algorithm>
#include <cmath>

#include "core/error.hpp"
#include "core/text.hpp"
#include "io/onnx/import/node.hpp"

namespace pragmanet::onnx_io {
namespace {

constexpr float kUnbounded = 3e38F;  // Exporters write the largest float for "no bound".

Signal activated(const Signal& x, Description& model, const std::string& kind,
                 std::optional<float> slope = {}) {
  Description::Entry* source = model.open_source_of(x);
  const std::string type = source ? source->type() : "";
  const bool fits = type == "conv" || type == "dense" ||
                    (kind == "relu" && (type == "batchnorm" || type == "add" || type == "mean"));
  Spec own = layer_of_type(kind);
  Spec& keys = fits ? source->keys : own;
  if (slope) keys["slope"] = *slope;
  if (!fits) return model.add({keys, {x}});
  keys["activation"] = kind;
  return x;
}

Known plain_activation(const Node& node, Description& model) {
  return activated(node.signal(0), model, lower_case(node.type()));
}

Known leaky_relu(const Node& node, Description& model) {
  const float slope = node.real("alpha", 0.01F);
  if (!(slope >= 0)) throw Error("'alpha' must be at least 0");
  return slope == 0 ? activated(node.signal(0), model, "relu")
                    : activated(node.signal(0), model, "leaky_relu", slope);
}

Known selu(const Node& node, Description& model) {
  for (const auto& [attribute, usual] :
       {std::pair{"alpha", -kSeluFloor / kSeluScale}, std::pair{"gamma", kSeluScale}}) {
    if (!(std::abs(node.real(attribute, usual) - usual) < 1e-6))
      throw Error("'{}' must be {:.6f}", attribute, usual);
  }
  return activated(node.signal(0), model, "selu");
}

Signal rescaled(const Signal& x, Description& model, const std::vector<float>& scale,
                const std::vector<float>& shift, float least = -kUnbounded, float most = kUnbounded) {
  Spec keys = layer_of_type("rescale");
  for (const float value : scale) keys["scale"].push_back(value);
  for (const float value : shift) keys["shift"].push_back(value);
  if (!(least <= -kUnbounded)) keys["least"] = least;
  if (!(most >= kUnbounded)) keys["most"] = most;
  return model.add({keys, {x}});
}

Known clip(const Node& node, Description& model) {
  return rescaled(node.signal(0), model, {}, {}, node.real("min", 1, -kUnbounded),
                  node.real("max", 2, kUnbounded));
}

Known hard_sigmoid(const Node& node, Description& model) {
  return rescaled(node.signal(0), model, {node.real("alpha", 0.2F)}, {node.real("beta", 0.5F)}, 0, 1);
}

Known hard_swish(const Node& node, Description& model) {
  const Signal& x = node.signal(0);
  return model.add({layer_of_type("multiply"), {x, rescaled(x, model, {1.0F / 6}, {0.5F}, 0, 1)}});
}

/// Of a node whose inputs all depend on the sample.
std::vector<Signal> branches(const Node& node) {
  std::vector<Signal> inputs;
  for (Index i = 0; i < std::max<Index>(node.input_count(), 1); ++i) {
    inputs.push_back(node.signal(i));
    if (inputs[i].extents.size() != inputs[0].extents.size()) throw Error("its inputs differ in rank");
  }
  return inputs;
}

Known sum(const Node& node, Description& model) {
  const std::vector<Signal> inputs = branches(node);
  if (inputs.size() == 1) return inputs.front();
  return model.add({layer_of_type(node.type() == "Mean" ? "mean" : "add"), inputs});
}

Known of_two_signals(const Node& node, Description& model) {
  std::vector<Signal> inputs = branches(node);
  if (node.type() == "Div") throw Error("its divisor must be a constant");
  if (node.type() == "Sub") inputs.back() = rescaled(inputs.back(), model, {-1}, {});
  if (inputs.front().shape.pixels() < inputs.back().shape.pixels()) std::swap(inputs.front(), inputs.back());
  if (inputs.front().is_flattened() && inputs.front().shape != inputs.back().shape)
    throw Error("its inputs differ in shape");
  return model.add({layer_of_type(node.type() == "Mul" ? "multiply" : "add"), inputs});
}

/// Broadcasting lines the last axes up, and only that of the channels may have more than one value.
std::vector<float> per_channel(const Node& node, Index i, const Signal& x) {
  const Constant& constant = node.reals(i);
  const Index rank = std::ssize(constant.extents),
              channel_axis = rank - (x.channels_last ? 1 : std::ssize(x.extents));
  const bool along_channels = channel_axis >= 0 && !x.is_flattened() &&
                              constant.extents[channel_axis] == x.shape.channels &&
                              constant.size() == x.shape.channels;
  if (rank > std::ssize(x.extents) + 1 || (constant.size() != 1 && !along_channels))
    throw Error("'{}' must be one number, or one for each channel, but is {}", node.proto.input(i),
                text_of(constant.extents));
  return constant.reals;
}

Known arithmetic(const Node& node, Description& model) {
  if (node.input_count() != 2) throw Error("it must have two inputs");
  if (node.is_constant(0) == node.is_constant(1))
    return node.is_constant(0) ? fold_arithmetic(node) : of_two_signals(node, model);
  const Index other = node.is_constant(0) ? 0 : 1;
  const Signal& x = node.signal(1 - other);
  std::vector<float> values = per_channel(node, other, x);

  Description::Entry* source = model.open_source_of(x);
  const bool lacks_bias =
      source && (source->type() == "dense" || source->type() == "conv") && source->weights.size() == 1;
  if (node.type() == "Add" && lacks_bias && std::ssize(values) == x.shape.channels) {
    source->keys["bias"] = true;
    source->weights.push_back({node.proto.input(other), {{x.shape.channels}, values}});
    return x;
  }
  if (values.size() > 1) model.constants.insert(node.proto.input(other));
  if (node.type() == "Add") return rescaled(x, model, {}, values);
  if (node.type() == "Mul") return rescaled(x, model, values, {});
  if (other == 0 && node.type() == "Div") throw Error("its divisor must be a constant");
  if (other == 0) return rescaled(x, model, {-1}, values);
  for (float& value : values) value = node.type() == "Div" ? 1 / value : -value;
  return node.type() == "Div" ? rescaled(x, model, values, {}) : rescaled(x, model, {}, values);
}

/// An operation that says itself which node it is.
template <class Op>
Known as_described(const Node& node, Description& model) {
  Spec keys = layer_of_type(std::string(Op::kName));
  for (const auto& [name, usual] : Op{}.onnx_attributes()) keys[name] = node.text(name, usual);
  return model.add({keys, {node.signal(0)}});
}

}  // namespace

Operators arithmetic_operators() {
  Operators all{{"Relu", {plain_activation, {}}},
                {"Sigmoid", {plain_activation, {}}},
                {"Tanh", {plain_activation, {}}},
                {"LeakyRelu", {leaky_relu, {"alpha"}}},
                {"Selu", {selu, {"alpha", "gamma"}}},
                {"Clip", {clip, {"max", "min"}}},
                {"HardSigmoid", {hard_sigmoid, {"alpha", "beta"}}},
                {"HardSwish", {hard_swish, {}}},
                {"Sum", {sum, {}}},
                {"Mean", {sum, {}}},
                {"Add", {arithmetic, {}}},
                {"Sub", {arithmetic, {}}},
                {"Mul", {arithmetic, {}}},
                {"Div", {arithmetic, {}}}};
  for_each_kind([&]<class Op>(const Op& op) {
    if constexpr (requires { Op::kOnnx; }) {
      Operator& import = all[Op::kOnnx] = {as_described<Op>, {}};
      for (const auto& attribute : op.onnx_attributes()) import.attributes.push_back(attribute.first);
    }
  });
  return all;
}

}  // namespace pragmanet::onnx_io
