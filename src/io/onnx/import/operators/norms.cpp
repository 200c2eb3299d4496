// The nodes that measure a tensor along some axes: normalisations, reductions and the softmax.
#include "io/onnx/import/operators/operators.hpp"

namespace pragmanet::onnx_io {

Extents order_ending_in(const Signal& x, const Extents& axes) {
  Extents order = x.layout.order();
  for (const Index axis : axes) std::erase(order, axis), order.push_back(axis);
  return order;
}

Output with_channels(Description& model, const Signal& x, const Extents& axes) {
  const Index channels = volume_of(permuted(x.extents(), axes)), rows = volume_of(x.extents()) / channels;
  const Shape& own = x.source.shape;
  return model.arranged(x, order_ending_in(x, axes),
                        own.pixels() == rows ? own.with_channels(channels) : Shape{channels, 1, rows});
}

std::set<Index> reduced_axes(const Node& node) {
  const Index rank = std::ssize(node.extents(0));
  const Extents given = node.list("axes", 1);
  std::set<Index> axes;
  for (const Index axis :
       given.empty() && node.integer("noop_with_empty_axes", 0) == 0 ? counting(rank) : given)
    axes.insert(axis_in(rank, axis));
  if (node.type().starts_with("Global")) axes.erase(0), axes.erase(1);
  return axes;
}

Extents after_reduction(const Node& node, Extents extents, const std::set<Index>& axes) {
  for (auto axis = axes.rbegin(); axis != axes.rend() && node.integer("keepdims", 1) == 0; ++axis)
    extents.erase(extents.begin() + *axis);
  return extents;
}

namespace {

/// Through a layer that works along these axes, and keeps the shape.
Signal along(const Node& node, const Signal& x, const Extents& axes, const Spec& keys,
             std::vector<Weights> weights = {}) {
  for (const Index axis : axes) axis_within_a_sample(x, axis);
  return signal_of(node.model.add({keys, {with_channels(node.model, x, axes)}, std::move(weights)}),
                   x.extents(), order_ending_in(x, axes), x.batch);
}

Extents axes_from(const Signal& x, Index first) {
  const Extents all = counting(x.rank());
  return {all.begin() + axis_in(x.rank(), first), all.end()};
}

/// It trains and infers as the command says, whichever of the two `training_mode` has.
Known batch_norm(const Node& node) {
  if (node.integer("spatial", 1) != 1) throw Error("'spatial' must be 1");
  Spec keys = layer_of_type("batchnorm");
  keys["epsilon"] = node.real("epsilon", 1e-5F);
  keys["momentum"] = fmt::format("{:.5g}", 1 - node.real("momentum", 0.9F));
  return along(node, node.signal(0), {1}, keys,
               {node.weights(1), node.weights(2), node.weights(3), node.weights(4)});
}

Known lrn(const Node& node) {
  Spec keys = layer_of_type("lrn");
  keys["size"] = node.integer("size");
  keys["alpha"] = node.real("alpha", 1e-4F);
  keys["beta"] = node.real("beta", 0.75F);
  keys["k"] = node.real("bias", 1);
  return along(node, node.signal(0), {1}, keys);
}

/// Inputs 1 and 2, if they can be the layer's own weights.
std::vector<Weights> take_affine(const Node& node, Index channels, Spec& keys) {
  const auto fits = [&](Index i) {
    return node.is_constant(i) && node.extents(i) == Extents{channels} && !node.constant(i).saved_as.empty();
  };
  const bool plain = node.is_all(1, 1) && node.is_all(2, 0),
             has_bias = node.has_input(2) && !node.is_all(2, 0);
  keys["epsilon"] = node.real("epsilon", 1e-5F);
  if (plain || !fits(1) || (has_bias && !fits(2))) return keys["affine"] = false, std::vector<Weights>{};
  if (!has_bias) return keys["bias"] = false, std::vector{node.weights(1)};
  return {node.weights(1), node.weights(2)};
}

/// For those that can't. They get so many more axes of size 1.
Signal with_affine(const Node& node, Signal y, Index more_axes) {
  for (const Index i : {1, 2}) {
    if (node.is_all(i, i == 1 ? 1 : 0)) continue;
    Extents extents = node.extents(i);
    extents.resize(extents.size() + more_axes, 1);
    y = combined(node, y, reshaped(node, node.signal(i), extents),
                 i == 1 ? Broadcast::Kind::multiply : Broadcast::Kind::add);
  }
  return y;
}

Known layer_norm(const Node& node) {
  const Signal x = node.signal(0);
  const Extents axes = axes_from(x, node.integer("axis", -1));
  Spec keys = layer_of_type("layernorm");
  const std::vector<Weights> weights = take_affine(node, axes.size() == 1 ? x.extents().back() : 0, keys);
  const Signal y = along(node, x, axes, keys, weights);
  return weights.empty() ? with_affine(node, y, 0) : y;
}

/// PyTorch writes group norm as the instance norm of a reshaped image, which here is still the image.
Known instance_norm(const Node& node) {
  const Signal x = node.model.settled(node.signal(0));
  if (x.rank() < 3) throw Error("its input has no spatial axis");
  const Index groups = x.extents()[axis_within_a_sample(x, 1)], channels = x.source.shape.channels;
  const auto axes = x.layout.axes();
  const bool is_image = x.extents().front() == 1 && channels % groups == 0 && axes &&
                        (groups == 1 || (*axes)[1] == Layout::Nest{{groups, channels / groups}});
  if (x.batch && x.batch->axis != 0) throw Error("it would mix the samples of a batch");
  Spec keys = layer_of_type(is_image ? "groupnorm" : "layernorm");
  const std::vector<Weights> weights = take_affine(node, is_image && groups == channels ? channels : 0, keys);
  if (is_image) keys["groups"] = groups;
  const Signal y = is_image ? Signal{node.model.add({keys, {x.source}, weights}), x.layout, x.batch}
                            : along(node, x, axes_from(x, 2), keys);
  return weights.empty() ? with_affine(node, y, x.rank() - 2) : y;
}

Known group_norm(const Node& node) {
  const Signal x = node.signal(0);
  if (node.opset < 21 || x.rank() < 2 || x.extents().front() != 1)
    throw Error("it must be of opset 21 or later, and have the batch first");
  Spec keys = layer_of_type("groupnorm");
  keys["groups"] = node.integer("num_groups");
  const std::vector<Weights> weights = take_affine(node, x.extents()[1], keys);
  const Signal y = along(node, x, {1}, keys, weights);
  return weights.empty() ? with_affine(node, y, x.rank() - 2) : y;
}

/// The last one, over a list of scores, becomes part of the loss.
Known softmax(const Node& node) {
  const Signal x = node.signal(0);
  const Index axis = axis_within_a_sample(x, node.integer("axis", node.opset < 13 ? 1 : -1));
  const Extents axes = node.opset < 13 ? axes_from(x, axis) : Extents{axis};
  if (node.is_last && volume_of(permuted(x.extents(), axes)) == volume_of(x.extents()))
    return node.model.ends_in_softmax = true, x;
  Spec keys = layer_of_type("channel_softmax");
  if (node.type() == "LogSoftmax") keys["logarithm"] = true;
  Signal y = along(node, x, axes, keys);
  if (x.scores && !x.scores->normalised && node.type() == "Softmax" && axis == x.rank() - 1) {
    Scores scores = x.scores->times(x.factor);
    scores.normalised = true;
    y.scores = std::make_shared<const Scores>(std::move(scores));
  }
  return y;
}

/// Pooling whose window is the whole of these axes, which keep a size of 1.
Signal pooled_over(const Node& node, const Signal& x, const std::set<Index>& axes, const char* type) {
  const auto is_reduced = [&](Index axis) { return axes.contains(axis); };
  Extents order = x.layout.order(), extents = x.extents();
  // They are brought together where the innermost of them lies.
  const auto end = std::find_if(order.rbegin(), order.rend(), [&](Index axis) {
                     return is_reduced(axis) && extents[axis] > 1;
                   }).base();
  if (end == order.begin()) return x;
  const Extents outside(order.begin(), end);
  std::ranges::copy_if(outside, std::ranges::remove_copy_if(outside, order.begin(), is_reduced).out,
                       is_reduced);
  for (const Index axis : axes) extents[axis] = 1;
  const Index inner = volume_of(permuted(extents, {end, order.end()})), outer = volume_of(extents) / inner,
              length = volume_of(x.extents()) / volume_of(extents);
  const Shape& own = x.source.shape;
  const bool is_image = outer == 1 && own.channels == inner && own.pixels() == length &&
                        std::ssize(sides_of(own)) <= node.model.dimensions() + 1;
  Spec keys = layer_of_type(type);
  Extents sizes(node.model.dimensions(), 1);
  sizes.back() = length;
  keys["size"] = is_image ? Spec("all") : Spec(sizes);
  return signal_of(
      node.model.add({keys, {node.model.arranged(x, order, is_image ? own : Shape{inner, outer, length})}}),
      extents, order, x.batch);
}

Known reduce(const Node& node) {
  Signal x = node.signal(0);
  const std::string& type = node.type();
  const std::set<Index> axes = reduced_axes(node);
  for (const Index axis : axes) axis_within_a_sample(x, axis);
  const bool squares = type == "ReduceL2" || type == "ReduceSumSquare",
             largest = type.find("Max") != std::string::npos || type == "ReduceMin";
  if (squares) x = node.model.settled(x), x = combined(node, x, x, Broadcast::Kind::multiply);
  if (type == "ReduceMin") x.factor = -x.factor;
  Signal y = pooled_over(node, x, axes, largest ? "maxpool" : "avgpool");
  y.scores = nullptr;
  if (type == "ReduceMin") y.factor = -y.factor;
  if (squares || type == "ReduceSum") y.factor *= 1.0 * volume_of(x.extents()) / volume_of(y.extents());
  if (type == "ReduceL2") y = node.model.mapped(y, layer_of_type("sqrt"));
  return reshaped(node, y, after_reduction(node, node.extents(y), axes));
}

}  // namespace

void add_norms(Operators& all) {
  all["BatchNormalization"] = {only(batch_norm), {"epsilon", "momentum", "spatial", "training_mode"}};
  all["LRN"] = {only(lrn), {"alpha", "beta", "bias", "size"}};
  all["LayerNormalization"] = {only(layer_norm), {"axis", "epsilon", "stash_type"}};
  all["InstanceNormalization"] = {only(instance_norm), {"epsilon"}};
  all["GroupNormalization"] = {only(group_norm), {"epsilon", "num_groups", "stash_type"}};
  all["Softmax"] = all["LogSoftmax"] = {only(softmax), {"axis"}};
  all["GlobalMaxPool"] = all["GlobalAveragePool"] = {only(reduce)};
  for (const char* type :
       {"ReduceMax", "ReduceMin", "ReduceMean", "ReduceSum", "ReduceSumSquare", "ReduceL2"})
    all[type] = {only(reduce), {"axes", "keepdims", "noop_with_empty_axes"}};
}

}  // namespace pragmanet::onnx_io
