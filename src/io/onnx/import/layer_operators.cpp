// The nodes that have weights or windows, or join branches.
#include <algorithm>
#include <numeric>

#include "core/error.hpp"
#include "core/limits.hpp"
#include "io/onnx/import/node.hpp"

namespace pragmanet::onnx_io {
namespace {

/// The first input, which must have the spatial axes of the model's input.
const Signal& image(const Node& node, const Description& model) {
  const Signal& x = node.signal(0);
  if (x.channels_last) throw Error("its input has its channels last");
  if (x.extents != extents_of(x.shape, model.dimensions()))
    throw Error("its input has rank {}, and the model's has rank {}", x.extents.size() + 1,
                model.dimensions() + 2);
  return x;
}

const Signal& with_channels(const Node& node, Index i) {
  if (node.signal(i).channels_last && node.type() != "Concat") throw Error("its input has its channels last");
  if (node.signal(i).is_flattened()) throw Error("it cannot read a flattened image");
  return node.signal(i);
}

std::vector<Index> per_axis(const Node& node, const std::string& attribute, Index count, Index least) {
  std::vector<Index> values = node.list(attribute, std::vector<Index>(count, least));
  if (std::ssize(values) != count || std::ranges::min(values) < least ||
      std::ranges::max(values) > limits::kExtent)
    throw Error("'{}' must be {} numbers from {} to {}", attribute, count, least, limits::kExtent);
  return values;
}

struct Padding {
  std::vector<Index> before, after;

  void write(Spec& keys) const {
    keys["padding"] = before;
    if (after != before) keys["padding_after"] = after;
  }
};

/// Writes the rest of the window into `keys`.
Padding read_window(const Node& node, const Signal& x, const std::vector<Index>& sizes, Spec& keys) {
  const Index axes = std::ssize(x.extents) - 1;
  if (std::ssize(sizes) != axes || volume_of(sizes) == 0)
    throw Error("a window of {} does not suit its input", text_of(sizes));
  const std::vector<Index> strides = per_axis(node, "strides", axes, 1),
                           dilations = per_axis(node, "dilations", axes, 1),
                           pads = per_axis(node, "pads", 2 * axes, 0);
  keys["size"] = sizes;
  keys["stride"] = strides;
  if (std::ranges::max(dilations) > 1) {
    if (node.type() != "Conv") throw Error("'dilations' must be 1 in pooling");
    keys["dilation"] = dilations;
  }
  Padding padding{{pads.begin(), pads.begin() + axes}, {pads.begin() + axes, pads.end()}};
  const std::string rule = node.text("auto_pad", "NOTSET");
  if (rule != "NOTSET" && std::ranges::max(pads) > 0) throw Error("it has both 'pads' and 'auto_pad'");
  if (rule == "NOTSET" || rule == "VALID") return padding;
  if (rule != "SAME_UPPER" && rule != "SAME_LOWER") throw Error("'auto_pad' is '{}'", rule);
  for (Index axis = 0; axis < axes; ++axis) {
    const Index extent = x.extents[axis + 1], span = (sizes[axis] - 1) * dilations[axis] + 1;
    const Index total =
        std::max<Index>((ceil_div(extent, strides[axis]) - 1) * strides[axis] + span - extent, 0);
    padding.before[axis] = rule == "SAME_UPPER" ? total / 2 : total - total / 2;
    padding.after[axis] = total - padding.before[axis];
  }
  return padding;
}

/// A border of zeros that is a layer of its own becomes the convolution's. Returns what that layer reads.
Signal take_in_border(const Signal& x, const Description& model, Padding& padding) {
  const Description::Entry* border = model.source_of(x);
  if (!border || border->type() != "pad" || border->keys.find("value")) return x;
  const Shape& inner = border->inputs.front().shape;
  const Extents outside = extents_of(x.shape, model.dimensions()),
                inside = extents_of(inner, model.dimensions());
  for (std::size_t axis = 0; axis < padding.before.size(); ++axis) {
    const Index before = parse_number<Index>(border->keys.find("padding")->items[axis].text).value();
    padding.before[axis] += before;
    padding.after[axis] += outside[axis + 1] - inside[axis + 1] - before;
  }
  return border->inputs.front();
}

Known conv(const Node& node, Description& model) {
  const Signal& x = image(node, model);
  const Extents filters = node.extents(1);
  if (filters.size() != x.extents.size() + 1)
    throw Error("filters of {} do not suit its input", text_of(filters));
  const std::vector<Index> sizes(filters.begin() + 2, filters.end());
  if (node.list("kernel_shape", sizes) != sizes) throw Error("'kernel_shape' is not that of its weights");
  Description::Entry entry{layer_of_type("conv"), {}, {node.weights(1)}};
  entry.keys["filters"] = filters.front();
  if (node.integer("group", 1) != 1) entry.keys["groups"] = node.integer("group");
  Padding padding = read_window(node, x, sizes, entry.keys);
  entry.inputs = {take_in_border(x, model, padding)};
  padding.write(entry.keys);
  entry.keys["bias"] = node.has_input(2);
  if (node.has_input(2)) entry.weights.push_back(node.weights(2));
  return model.add(std::move(entry));
}

Known pool(const Node& node, Description& model) {
  const Signal& x = image(node, model);
  Spec keys = layer_of_type(node.type() == "MaxPool" ? "maxpool" : "avgpool");
  read_window(node, x, node.list("kernel_shape"), keys).write(keys);
  if (node.integer("ceil_mode", 0) != 0) keys["round"] = "up";
  if (node.type() == "AveragePool") keys["count_padding"] = node.integer("count_include_pad", 0) != 0;
  return model.add({keys, {x}});  // `storage_order` is that of the indices, which nothing may read.
}

Known global_pool(const Node& node, Description& model) {
  Spec keys = layer_of_type(node.type() == "GlobalMaxPool" ? "maxpool" : "avgpool");
  keys["size"] = "all";
  return model.add({keys, {image(node, model)}});
}

/// Pooling whose window is the whole of some axes.
Known reduce(const Node& node, Description& model) {
  const bool last = node.signal(0).channels_last && !node.signal(0).is_flattened();
  const Signal& x = last ? node.signal(0) : image(node, model);
  const std::vector<Index> axes = node.list("axes", 1);
  if (axes.empty() && node.integer("noop_with_empty_axes", 0) != 0) return x;
  std::vector<Index> sizes(model.dimensions(), 1);
  std::set<Index> reduced;
  const Extents sides = extents_of(x.shape, model.dimensions()),
                place = moving_channels(model.dimensions(), true);
  for (const Index given : axes) {
    const Index axis = axis_in(model.dimensions() + 2, given);
    reduced.insert(last ? place[axis] : axis);
  }
  if (reduced.empty() || *reduced.begin() < 2) throw Error("its 'axes' must be spatial ones");
  for (const Index axis : reduced) sizes[axis - 2] = sides[axis - 1];
  const bool whole = std::ssize(reduced) == model.dimensions(), keeps = node.integer("keepdims", 1) != 0;
  if (!whole && !keeps) throw Error("without 'keepdims', its 'axes' must be all the spatial ones");
  Spec keys = layer_of_type(node.type() == "ReduceMax" ? "maxpool" : "avgpool");
  keys["size"] = sizes;
  Signal y = model.add({keys, {x}});
  if (!keeps) y.extents = {y.shape.channels}, y.channels_last = false;
  return y;
}

Known pad(const Node& node, Description& model) {
  const Signal& x = image(node, model);
  const Index rank = model.dimensions() + 2;
  std::vector<Index> axes(rank), before(rank), after(rank);
  std::iota(axes.begin(), axes.end(), 0);
  if (node.has_input(3)) axes = node.integers(3);
  const std::vector<Index> pads = node.list("pads", 1);
  if (pads.size() != 2 * axes.size()) throw Error("'pads' needs two numbers for each axis");
  if (std::ranges::count(pads, 0) == std::ssize(pads)) return x;
  if (node.text("mode", "constant") != "constant")
    throw Error("'mode' must be constant, not '{}'", node.text("mode", ""));
  for (std::size_t i = 0; i < axes.size(); ++i) {
    before[axis_in(rank, axes[i])] = pads[i];
    after[axis_in(rank, axes[i])] = pads[axes.size() + i];
  }
  if (before[0] || before[1] || after[0] || after[1])
    throw Error("its 'pads' must be along the spatial axes");
  Spec keys = layer_of_type("pad");
  Padding{{before.begin() + 2, before.end()}, {after.begin() + 2, after.end()}}.write(keys);
  constexpr float kMinusInfinity = -3e38F;  // As good, for the pooling that follows.
  if (const float value = node.real("value", 2, 0); value != 0)
    keys["value"] = std::max(value, kMinusInfinity);
  return model.add({keys, {x}});
}

/// Gemm and MatMul. The factors alpha and beta go into the weights.
Known dense(const Node& node, Description& model) {
  const Signal& x = node.signal(0);
  if (x.extents.size() != 1 || node.extents(1).size() != 2)
    throw Error("both of its factors must be matrices");
  if (node.integer("transA", 0) != 0) throw Error("'transA' would mix the samples of a batch");
  Description::Entry entry{layer_of_type("dense"), {x}, {node.weights(1)}};
  StoredTensor& weight = entry.weights.front().tensor;
  if (node.integer("transB", 0) == 0) {
    Constant turned = transposed(node.reals(1), {1, 0});
    weight = {turned.extents, std::move(turned.reals)};
  }
  if (x.channels_last && weight.extents.back() == x.shape.size()) {  // A dense layer has the channels first.
    weight.values =
        transposed({{weight.extents.front(), x.shape.pixels(), x.shape.channels}, true, weight.values},
                   {0, 2, 1})
            .reals;
  }
  const auto scale = [&](StoredTensor& tensor, const std::string& attribute) {
    const float factor = node.real(attribute, 1);
    for (float& value : tensor.values) value *= factor;
  };
  scale(weight, "alpha");
  const Index outputs = weight.extents.front();
  entry.keys["outputs"] = outputs;
  entry.keys["bias"] = node.has_input(2);
  if (node.has_input(2)) {
    StoredTensor& bias = entry.weights.emplace_back(node.weights(2)).tensor;
    if (bias.values.size() == 1) bias = {{outputs}, std::vector(outputs, bias.values.front())};
    if (bias.extents == Extents{1, outputs}) bias.extents = {outputs};
    scale(bias, "beta");
  }
  return model.add(std::move(entry));
}

/// It trains and infers as the command says, whichever of the two `training_mode` has.
Known batch_norm(const Node& node, Description& model) {
  if (node.integer("spatial", 1) != 1) throw Error("'spatial' must be 1");
  Spec keys = layer_of_type("batchnorm");
  keys["epsilon"] = node.real("epsilon", 1e-5F);
  keys["momentum"] = fmt::format("{:.5g}", 1 - node.real("momentum", 0.9F));
  return model.add(
      {keys, {with_channels(node, 0)}, {node.weights(1), node.weights(2), node.weights(3), node.weights(4)}});
}

Known lrn(const Node& node, Description& model) {
  Spec keys = layer_of_type("lrn");
  keys["size"] = node.integer("size");
  keys["alpha"] = node.real("alpha", 1e-4F);
  keys["beta"] = node.real("beta", 0.75F);
  keys["k"] = node.real("bias", 1);
  return model.add({keys, {with_channels(node, 0)}});
}

/// It drops in training and only then, whatever `training_mode` says.
Known dropout(const Node& node, Description& model) {
  const float rate = node.real("ratio", 1, 0.5F);
  if (rate == 0) return node.signal(0);
  Spec keys = layer_of_type("dropout");
  keys["rate"] = rate;
  return model.add({keys, {node.signal(0)}});
}

Known concat(const Node& node, Description& model) {
  if (node.is_constant(0)) return fold_concat(node);
  const Index rank = std::ssize(node.extents(0));
  if (axis_in(rank, node.integer("axis")) != (node.signal(0).channels_last ? rank - 1 : 1))
    throw Error("its 'axis' must be that of the channels");
  if (node.input_count() == 1) return node.signal(0);
  Description::Entry entry{layer_of_type("concat")};
  for (Index i = 0; i < node.input_count(); ++i) entry.inputs.push_back(with_channels(node, i));
  return model.add(std::move(entry));
}

/// It becomes part of the loss.
Known softmax(const Node& node, Description& model) {
  const Signal& x = node.signal(0);
  const Index axis = axis_in(std::ssize(node.extents(0)), node.integer("axis", node.opset < 13 ? 1 : -1));
  if (!node.is_last || axis != (x.channels_last ? std::ssize(x.extents) : 1) || x.shape.pixels() > 1)
    throw Error("it must be the last node, and run over a list of scores");
  model.ends_in_softmax = true;
  return x;
}

}  // namespace

Operators layer_operators() {
  const Operator reduction{reduce, {"axes", "keepdims", "noop_with_empty_axes"}};
  return {
      {"Conv", {conv, {"auto_pad", "dilations", "group", "kernel_shape", "pads", "strides"}}},
      {"MaxPool",
       {pool, {"auto_pad", "ceil_mode", "dilations", "kernel_shape", "pads", "storage_order", "strides"}}},
      {"AveragePool",
       {pool,
        {"auto_pad", "ceil_mode", "count_include_pad", "dilations", "kernel_shape", "pads", "strides"}}},
      {"GlobalMaxPool", {global_pool, {}}},
      {"GlobalAveragePool", {global_pool, {}}},
      {"ReduceMax", reduction},
      {"ReduceMean", reduction},
      {"Pad", {pad, {"mode", "pads", "value"}}},
      {"Gemm", {dense, {"alpha", "beta", "transA", "transB"}}},
      {"MatMul", {dense, {}}},
      {"BatchNormalization", {batch_norm, {"epsilon", "momentum", "spatial", "training_mode"}}},
      {"LRN", {lrn, {"alpha", "beta", "bias", "size"}}},
      {"Dropout", {dropout, {"ratio"}}},
      {"Concat", {concat, {"axis"}}},
      {"Softmax", {softmax, {"axis"}}},
      {"LogSoftmax", {softmax, {"axis"}}}};
}

}  // namespace pragmanet::onnx_io
