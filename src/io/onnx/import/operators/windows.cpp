// The nodes that slide a window over an image, or give it a border.
#include "core/limits.hpp"
#include "io/onnx/import/operators/operators.hpp"

namespace pragmanet::onnx_io {
namespace {

bool is_image(const Signal& x, const Description& model) {
  return x.rank() == model.dimensions() + 2 && x.extents().front() == 1 && (!x.batch || x.batch->axis == 0);
}

}  // namespace

Output image(const Node& node) {
  const Signal x = node.signal(0);
  if (!is_image(x, node.model))
    throw Error("its input is {}, and must be the batch, the channels and the model's {}",
                text_of(node.extents(x)), counted(node.model.dimensions(), "spatial dimension"));
  return node.model.arranged(x, moving_channels(node.model.dimensions(), true),
                             shape_of({x.extents().begin() + 1, x.extents().end()}));
}

Signal add_image(const Node& node, Description::Entry entry) {
  const Output y = node.model.add(std::move(entry));
  Extents extents = extents_of(y.shape, node.model.dimensions());
  extents.insert(extents.begin(), 1);
  return signal_of(y, extents, moving_channels(node.model.dimensions(), true), node.signal(0).batch);
}

namespace {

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
    if (after != before || keys.find("padding_after")) keys["padding_after"] = after;
  }
};

/// Writes the rest of the window into `keys`.
Padding read_window(const Node& node, const std::vector<Index>& sizes, Spec& keys) {
  const Index axes = node.model.dimensions();
  if (std::ssize(sizes) != axes || volume_of(sizes) == 0)
    throw Error("a window of {} does not suit its input", text_of(sizes));
  const std::vector<Index> strides = per_axis(node, "strides", axes, 1),
                           dilations = per_axis(node, "dilations", axes, 1),
                           pads = per_axis(node, "pads", 2 * axes, 0);
  keys["size"] = sizes;
  keys["stride"] = strides;
  if (std::ranges::max(dilations) > 1) keys["dilation"] = dilations;
  Padding padding{{pads.begin(), pads.begin() + axes}, {pads.begin() + axes, pads.end()}};
  const std::string rule = node.text("auto_pad", "NOTSET");
  if (rule != "NOTSET" && std::ranges::max(pads) > 0) throw Error("it has both 'pads' and 'auto_pad'");
  if (rule == "NOTSET" || rule == "VALID") return padding;
  if (rule != "SAME_UPPER" && rule != "SAME_LOWER") throw Error("'auto_pad' is '{}'", rule);
  for (Index axis = 0; axis < axes; ++axis) {
    const Index extent = node.extents(0)[axis + 2] * (node.type() == "ConvTranspose" ? strides[axis] : 1),
                span = (sizes[axis] - 1) * dilations[axis] + 1;
    const Index total =
        std::max<Index>((ceil_div(extent, strides[axis]) - 1) * strides[axis] + span - extent, 0);
    padding.before[axis] = rule == "SAME_UPPER" ? total / 2 : total - total / 2;
    padding.after[axis] = total - padding.before[axis];
  }
  return padding;
}

/// A border of zeros that is a layer of its own becomes the convolution's. Returns what that layer reads.
Output take_in_border(const Output& x, const Description& model, Padding& padding) {
  const Description::Entry* border = model.entry_of(x);
  if (!border || border->type() != "pad" || border->keys.find("value") ||
      outputs_of(border->operation).front().shape != x.shape)
    return x;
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

/// Of a transposed convolution. An `output_shape` decides it, and the padding.
Extents output_padding(const Node& node, const Extents& sizes, Padding& padding) {
  const Index axes = node.model.dimensions();
  Extents extra = per_axis(node, "output_padding", axes, 0);
  for (Index axis = 0; axis < axes && node.has("output_shape"); ++axis) {
    const Index total = per_axis(node, "strides", axes, 1)[axis] * (node.extents(0)[axis + 2] - 1) +
                        extra[axis] + (sizes[axis] - 1) * per_axis(node, "dilations", axes, 1)[axis] + 1 -
                        per_axis(node, "output_shape", axes, 1)[axis];
    const Index cut = std::max<Index>(total, 0);
    extra[axis] += cut - total;
    padding.before[axis] = node.text("auto_pad", "") == "SAME_UPPER" ? cut / 2 : cut - cut / 2;
    padding.after[axis] = cut - padding.before[axis];
  }
  return extra;
}

Known conv(const Node& node) {
  const Output x = image(node);
  const Extents filters = node.extents(1);
  if (std::ssize(filters) != node.model.dimensions() + 2)
    throw Error("filters of {} do not suit its input", text_of(filters));
  const std::vector<Index> sizes(filters.begin() + 2, filters.end());
  if (node.list("kernel_shape", sizes) != sizes) throw Error("'kernel_shape' is not that of its weights");
  const bool transposed = node.type() == "ConvTranspose";
  const Index groups = std::clamp<Index>(node.integer("group", 1), 0, limits::kExtent + 1);
  Description::Entry entry{layer_of_type(transposed ? "conv_transpose" : "conv"), {}, {node.weights(1)}};
  entry.keys["filters"] = transposed ? filters[1] * groups : filters.front();
  if (groups != 1) entry.keys["groups"] = groups;
  Padding padding = read_window(node, sizes, entry.keys);
  entry.inputs = {transposed ? x : take_in_border(x, node.model, padding)};
  if (transposed) entry.keys["output_padding"] = output_padding(node, sizes, padding);
  padding.write(entry.keys);
  entry.keys["bias"] = node.has_input(2);
  if (node.has_input(2)) entry.weights.push_back(node.weights(2));
  return add_image(node, std::move(entry));
}

/// `storage_order` is that of the indices, which nothing may read.
Known pool(const Node& node) {
  const Output x = image(node);
  Spec keys = layer_of_type(node.type() == "MaxPool" ? "maxpool" : "avgpool");
  Padding padding = read_window(node, node.list("kernel_shape"), keys);
  padding.write(keys);
  if (node.integer("ceil_mode", 0) != 0) keys["round"] = "up";
  const bool counts_padding = node.type() == "AveragePool" && node.integer("count_include_pad", 0) != 0;
  if (node.type() == "AveragePool") keys["count_padding"] = counts_padding;
  Signal y = add_image(node, {keys, {x}});
  if (!counts_padding || !keys.find("dilation")) return y;
  // With gaps in the window, ONNX counts an overhang as padding too.
  const Window window = std::get<AveragePool>(node.model.entry_of(y.source)->operation).window;
  const std::array slides{window.width, window.height, window.depth};
  for (std::size_t i = 0; i < padding.after.size(); ++i) padding.after.rbegin()[i] += slides[i].overhang;
  padding.write(keys);
  keys["round"] = "down";
  return add_image(node, {keys, {x}});
}

Signal pad_axis(const Node& node, const Signal& x, Index axis, Index before, Index after, float value) {
  const std::string mode = node.text("mode", "constant");
  const Index extent = x.extents()[axis_within_a_sample(x, axis)];
  if (mode != "constant" && mode != "edge" && mode != "reflect" && mode != "wrap")
    throw Error("'mode' is '{}'", mode);
  require_small({extent});
  const bool copies = mode != "constant";
  // A negative padding cuts first, and the border copies what is kept.
  const Index cut = std::max<Index>(-before, 0), kept = extent - cut + std::min<Index>(after, 0);
  if (kept < 1) throw Error("it cuts off its whole input");
  const Index period = mode == "wrap" ? kept : std::max<Index>(2 * kept - 2, 1);
  Extents picks;
  for (Index i = copies && before > 0 ? -before : 0; i < kept + (copies && after > 0 ? after : 0); ++i) {
    const Index place = (i % period + period) % period;
    picks.push_back(cut + (mode == "edge" ? std::clamp<Index>(i, 0, kept - 1)
                           : place < kept ? place
                                          : period - place));
  }
  std::vector parts{picks == counting(extent) ? x : picked(node, x, axis, picks)};
  for (const bool first : {true, false}) {
    Extents extents = x.extents();
    extents[axis] = first ? before : after;
    if (copies || extents[axis] <= 0) continue;
    Signal border = expanded(
        node.model,
        signal_of(node.model.add_tensor({node.proto.output(0), {{}, {value}}}, false), {}, {}, {}), extents);
    border.batch = x.batch;
    parts.insert(first ? parts.begin() : parts.end(), border);
  }
  return joined(node, parts, axis);
}

Known pad(const Node& node) {
  Signal x = node.signal(0);
  const Extents axes = node.has_input(3) ? node.integers(3) : counting(x.rank()), pads = node.list("pads", 1);
  if (pads.size() != 2 * axes.size()) throw Error("'pads' needs two numbers for each axis");
  if (std::ranges::count(pads, 0) == std::ssize(pads)) return x;
  if (std::ranges::min(pads) < -limits::kExtent || std::ranges::max(pads) > limits::kExtent)
    throw Error("the limit on 'pads' is 2^20");
  Extents before(x.rank()), after(x.rank());
  for (std::size_t i = 0; i < axes.size(); ++i) {
    before[axis_in(x.rank(), axes[i])] = pads[i];
    after[axis_in(x.rank(), axes[i])] = pads[axes.size() + i];
  }
  constexpr float kMinusInfinity = -3e38F;  // As good, for the pooling that follows.
  const float value = std::max(node.real("value", 2, 0), kMinusInfinity);
  if (is_image(x, node.model) && node.text("mode", "constant") == "constant" && std::ranges::min(pads) >= 0 &&
      before[0] + before[1] + after[0] + after[1] == 0) {
    Spec keys = layer_of_type("pad");
    Padding{{before.begin() + 2, before.end()}, {after.begin() + 2, after.end()}}.write(keys);
    if (value != 0) keys["value"] = value;
    return add_image(node, {keys, {image(node)}});
  }
  for (Index axis = 0; axis < x.rank(); ++axis) {
    if (before[axis] != 0 || after[axis] != 0) x = pad_axis(node, x, axis, before[axis], after[axis], value);
  }
  return x;
}

}  // namespace

void add_windows(Operators& all) {
  all["Conv"] = {only(conv), {"auto_pad", "dilations", "group", "kernel_shape", "pads", "strides"}};
  all["ConvTranspose"] = {only(conv),
                          {"auto_pad", "dilations", "group", "kernel_shape", "output_padding", "output_shape",
                           "pads", "strides"}};
  all["MaxPool"] = {
      only(pool), {"auto_pad", "ceil_mode", "dilations", "kernel_shape", "pads", "storage_order", "strides"}};
  all["AveragePool"] = {
      only(pool),
      {"auto_pad", "ceil_mode", "count_include_pad", "dilations", "kernel_shape", "pads", "strides"}};
  all["Pad"] = {only(pad), {"mode", "pads", "value"}};
}

}  // namespace pragmanet::onnx_io
