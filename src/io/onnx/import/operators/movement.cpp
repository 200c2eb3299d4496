// The nodes that only move elements. Most change a layout, and cost nothing until a layer needs another.
#include "core/limits.hpp"
#include "io/onnx/import/operators/operators.hpp"

namespace pragmanet::onnx_io {

Signal reshaped(const Node& node, Signal x, const Extents& extents) {
  const Extents old = node.extents(x);
  if (volume_of(extents) != volume_of(old))
    throw Error("{} cannot become {}", text_of(old), text_of(extents));
  if (old.size() < 2 || extents.size() < 2 || !std::equal(old.end() - 2, old.end(), extents.end() - 2))
    x.scores = nullptr;
  x.layout.extents = extents;
  if (!x.batch) return x;
  const Index inner = x.batch->inner * volume_of({old.begin() + x.batch->axis + 1, old.end()});
  for (Index axis = x.rank() - 1, after = 1; axis >= 0; after *= extents[axis--]) {
    if (inner % after != 0 || extents[axis] % (inner / after * node.batch) != 0) continue;
    x.batch = {axis, inner / after};
    x.layout.extents[axis] /= node.batch;
    return x;
  }
  throw Error("its result, {}, would mix the samples of a batch", text_of(extents));
}

Signal transposed(const Node& node, Signal x, const Extents& order) {
  if (!std::ranges::is_permutation(order, counting(x.rank()))) throw Error("'perm' must name each axis once");
  x = node.model.separable(x);
  x.layout = Layout::of_axes(permuted(x.layout.axes().value(), order), x.layout.offset);
  if (x.batch) x.batch->axis = std::ranges::find(order, x.batch->axis) - order.begin();
  x.scores = nullptr;
  return x;
}

Signal expanded(Description& model, Signal x, const Extents& extents) {
  if (x.extents() == extents) return x;
  if (volume_of(extents) == 0) throw Error("its result is empty");
  x = model.separable(x);
  if (x.batch) x.batch->axis += std::ssize(extents) - x.rank();
  x.layout = x.layout.expanded(extents);
  x.scores = nullptr;
  return x;
}

Signal aligned(const Node& node, Signal x, const Extents& extents, const std::optional<BatchAxis>& like) {
  const Index more = std::ssize(extents) - x.rank();
  x.layout.extents.insert(x.layout.extents.begin(), more, 1);
  if (x.batch) x.batch->axis += more;
  if (x.batch == like || (!x.batch && x.extents()[like.value().axis] == 1)) return x;
  if (!x.batch) {  // It may have been repeated for each sample.
    x = node.model.separable(x);
    std::vector<Layout::Nest> axes = x.layout.axes().value();
    Layout::Nest& nest = axes[like.value().axis];
    const Index outside = x.extents()[like->axis] / like->inner / node.batch;
    if (!nest.empty() && nest.front().stride == 0 && outside > 0 &&
        nest.front().size % (outside * node.batch) == 0) {
      nest.front().size /= node.batch;
      x.layout = Layout::of_axes(axes, x.layout.offset);
      x.batch = like;
      return x;
    }
  }
  throw Error("it would treat the samples of a batch differently");
}

Signal joined(const Node& node, std::vector<Signal> parts, Index axis) {
  if (parts.size() == 1) return parts.front();
  const Signal largest = std::ranges::max(parts, {}, [](const Signal& part) {
    return std::pair(part.batch.has_value(), volume_of(part.extents()));
  });
  axis = axis_within_a_sample(largest, axis);
  Extents order = largest.layout.order(), extents = largest.extents();
  if (extents[axis] == 1 && std::ranges::count(extents, 1) < largest.rank()) {
    // It lies nowhere yet. One channel of an image goes innermost, and any other axis before the one that
    // follows it.
    std::erase(order, axis);
    const bool is_channel =
        axis == 1 && largest.rank() == node.model.dimensions() + 2 && largest.source.shape.channels == 1;
    order.insert(is_channel ? order.end() : std::ranges::find(order, axis + 1), axis);
  }
  Index inner = 1;
  for (auto other = order.rbegin(); *other != axis; ++other) inner *= extents[*other];
  const Index rows = volume_of(extents) / extents[axis] / inner;
  const Shape outer = largest.source.shape.pixels() == rows ? largest.source.shape : Shape{1, 1, rows};
  Description::Entry entry{layer_of_type("concat")};
  Index total = 0;
  for (Signal& part : parts) {
    if (part.rank() == largest.rank())
      part = aligned(node, part, extents, largest.batch), extents[axis] = part.extents()[axis];
    if (part.extents() != extents) throw Error("its inputs differ in shape");
    entry.inputs.push_back(node.model.arranged(part, order, outer.with_channels(extents[axis] * inner)));
    total += extents[axis];
  }
  extents[axis] = total;
  return signal_of(node.model.add(std::move(entry)), extents, order, largest.batch);
}

Signal picked(const Node& node, const Signal& given, Index axis, const Extents& picks) {
  const Signal x = node.model.separable(given, axis);
  std::vector<Layout::Nest> axes = x.layout.axes().value();
  const Index stride = axes[axis].empty() ? 0 : axes[axis].front().stride;
  if (picks.empty()) throw Error("its result is empty");
  if (picks.size() == 1) {
    Signal y = x;
    axes[axis] = {};
    y.layout = Layout::of_axes(axes, x.layout.offset + picks.front() * stride);
    y.scores = nullptr;
    return y;
  }
  axes[axis] = {{std::ssize(picks), stride}};
  Extents extents = x.extents(), order = x.layout.order();
  extents[axis] = std::ssize(picks);
  Layout::Nest nest;
  Index loop = 0;
  for (const Index own : order) {
    if (own == axis) loop = std::ssize(nest);
    nest.insert(nest.end(), axes[own].begin(), axes[own].end());
  }
  Spec keys = view_of(nest, x.layout.offset, {nest.back().size, 1, volume_of(extents) / nest.back().size});
  keys["picks"] = picks;
  keys["picked"] = loop;
  Signal y = signal_of(node.model.add({keys, {x.make_source ? x.make_source() : x.source}}), extents, order,
                       x.batch);
  y.factor = x.factor;
  return y;
}

namespace {

Extents new_shape(const Node& node) {
  const Extents old = node.extents(0);
  const Index rank = std::ssize(old);
  if (node.type() == "Flatten") {
    const Index axis = node.integer("axis", 1);
    const auto middle = old.begin() + (axis == rank ? rank : axis_in(rank, axis));
    return {volume_of({old.begin(), middle}), volume_of({middle, old.end()})};
  }
  Extents extents;
  if (node.type() == "Reshape") {
    extents = node.integers(1);
    for (Index axis = 0; axis < std::min(std::ssize(extents), rank); ++axis) {
      if (extents[axis] == 0 && node.integer("allowzero", 0) == 0) extents[axis] = old[axis];
    }
    if (const auto rest = std::ranges::find(extents, -1); rest != extents.end()) {
      *rest = 1;
      *rest = volume_of(old) / std::max<Index>(volume_of(extents), 1);
    }
    return extents;
  }
  const Extents given = node.list("axes", 1);
  const bool adds = node.type() == "Unsqueeze";
  std::set<Index> axes;
  for (const Index axis : given) axes.insert(axis_in(rank + (adds ? std::ssize(given) : 0), axis));
  for (Index axis = 0; axis < rank; ++axis) {
    if (adds || (axes.empty() ? old[axis] != 1 : !axes.contains(axis))) extents.push_back(old[axis]);
  }
  for (const Index axis : adds ? axes : std::set<Index>{})
    extents.insert(extents.begin() + std::min(axis, std::ssize(extents)), 1);
  return extents;
}

Known reshape(const Node& node) { return reshaped(node, node.signal(0), new_shape(node)); }

Constant reshape_constant(const Node& node) {
  const Constant& from = node.constant(0);
  Constant result{new_shape(node), from.is_real, from.reals, from.integers, from.saved_as};
  if (volume_of(result.extents) != from.size())
    throw Error("{} cannot become {}", text_of(from.extents), text_of(result.extents));
  return result;
}

Extents permutation(const Node& node) {
  Extents backwards = counting(std::ssize(node.extents(0)));
  std::ranges::reverse(backwards);
  const Extents order = node.list("perm", backwards);
  if (!std::ranges::is_permutation(order, backwards)) throw Error("'perm' must name each axis once");
  return order;
}

Known transpose(const Node& node) { return transposed(node, node.signal(0), permutation(node)); }

Constant transpose_constant(const Node& node) {
  Constant result = transposed(node.constant(0), permutation(node));
  result.saved_as = node.constant(0).saved_as;
  return result;
}

/// So many elements of an axis, from `first` on.
struct Cut {
  Index axis, first, count, step = 1;
};

std::vector<Cut> cuts_of_slice(const Node& node) {
  const Extents extents = node.extents(0), starts = node.list("starts", 1), ends = node.list("ends", 2);
  const Extents axes = node.has_input(3) || node.has("axes") ? node.list("axes", 3)
                                                             : counting(std::ssize(starts)),
                steps = node.has_input(4) ? node.integers(4) : Extents(starts.size(), 1);
  if (ends.size() != starts.size() || axes.size() != starts.size() || steps.size() != starts.size())
    throw Error("its lists differ in length");
  std::vector<Cut> cuts;
  for (std::size_t i = 0; i < starts.size(); ++i) {
    const Index axis = axis_in(std::ssize(extents), axes[i]), extent = extents[axis];
    if (std::ranges::count(cuts, axis, &Cut::axis) > 0) throw Error("it names an axis twice");
    if (steps[i] == 0) throw Error("a step is 0");
    const Index step = std::clamp(steps[i], -extent - 1, extent + 1), back = step < 0 ? 1 : 0;
    const auto place = [&](Index at) { return std::clamp(at < 0 ? at + extent : at, -back, extent - back); };
    const Index start = place(starts[i]), length = (place(ends[i]) - start) * (back ? -1 : 1);
    cuts.push_back({axis, start, length > 0 ? ceil_div(length, std::abs(step)) : 0, step});
  }
  return cuts;
}

std::vector<Cut> cuts_of(const Node& node, Index which) {
  if (node.type() == "Slice") return cuts_of_slice(node);
  const Index axis = axis_in(std::ssize(node.extents(0)), node.integer("axis", 0)),
              extent = node.extents(0)[axis];
  Extents sizes = node.list("split", 1);
  const Index parts = node.proto.output_size(), each = ceil_div(extent, parts);
  for (Index i = 0; std::ssize(sizes) == i && i < parts; ++i)
    sizes.push_back(std::clamp<Index>(extent - i * each, 0, each));
  const auto fits = [&](Index size) { return size >= 0 && size <= extent; };
  if (std::ssize(sizes) != parts || !std::ranges::all_of(sizes, fits) ||
      std::reduce(sizes.begin(), sizes.end()) != extent)
    throw Error("its parts do not add up to its input");
  return {{axis, std::reduce(sizes.begin(), sizes.begin() + which), sizes[which]}};
}

Layout after(const Cut& cut, const Layout& layout) {
  std::vector<Layout::Nest> axes = layout.axes().value();
  const Index stride = axes[cut.axis].empty() ? 0 : axes[cut.axis].front().stride;
  axes[cut.axis] = {{cut.count, stride * cut.step}};
  return Layout::of_axes(axes, layout.offset + cut.first * stride);
}

Known slice(const Node& node, Index which) {
  Signal x = node.signal(0);
  const std::vector<Cut> cuts = cuts_of(node, which);
  Extents extents = node.extents(0);
  for (const Cut& cut : cuts) extents[cut.axis] = cut.count;
  if (volume_of(extents) == 0) return known({extents, true});
  for (const Cut& cut : cuts) {
    if (cut.count == node.extents(0)[cut.axis] && cut.step == 1) continue;
    x = node.model.separable(x, axis_within_a_sample(x, cut.axis));
    x.layout = after(cut, x.layout);
    x.scores = nullptr;
  }
  return x;
}

Constant slice_constant(const Node& node, Index which) {
  const std::vector<Cut> cuts = cuts_of(node, which);
  Extents extents = node.extents(0);
  Layout layout = Layout::dense(extents);
  for (const Cut& cut : cuts) extents[cut.axis] = cut.count;
  if (volume_of(extents) == 0) return node.constant(0).picked(extents, {});
  for (const Cut& cut : cuts) layout = after(cut, layout);
  return node.constant(0).picked(extents, layout.places());
}

Known expand(const Node& node) {
  const Signal x = node.signal(0);
  Extents extents = broadcast(node.extents(0), node.integers(1));
  if (x.batch) extents[x.batch->axis + std::ssize(extents) - x.rank()] /= node.batch;
  const bool gets_batch = !x.batch && node.batch > 1 && !extents.empty() && extents.front() == node.batch &&
                          (std::ssize(extents) > x.rank() || x.extents().front() == 1);
  if (gets_batch) extents.front() = 1;
  Signal y = expanded(node.model, x, extents);
  if (gets_batch) y.batch = {0};
  return y;
}

Constant expand_constant(const Node& node) {
  return expanded(node.constant(0), broadcast(node.extents(0), node.integers(1)));
}

Layout tiled(const Node& node, const Layout& layout) {
  const Extents& repeats = node.integers(1);
  if (std::ssize(repeats) != layout.rank() || volume_of(repeats) == 0 ||
      1.0 * volume_of(repeats) * volume_of(layout.extents) > limits::kLayerWeights)
    throw Error("its repeats do not suit its input");
  std::vector<Layout::Nest> axes = layout.axes().value();
  for (std::size_t i = 0; i < axes.size(); ++i) axes[i].insert(axes[i].begin(), {repeats[i], 0});
  return Layout::of_axes(axes, layout.offset);
}

Known tile(const Node& node) {
  Signal x = node.model.separable(node.signal(0));
  x.layout = tiled(node, x.layout);
  x.scores = nullptr;
  return x;
}

Constant tile_constant(const Node& node) {
  if (node.constant(0).size() == 0) throw Error("its input is empty");
  const Layout layout = tiled(node, Layout::dense(node.extents(0)));
  require_small(layout.extents);
  return node.constant(0).picked(layout.extents, layout.places());
}

Known embedding(const Node& node) {
  const Signal tokens = node.signal(1);
  Extents extents = tokens.extents();
  if (tokens.source.layer != Output::kInput || !node.is_constant(0) || node.extents(0).size() != 2 ||
      node.integer("axis", 0) != 0)
    throw Error("its indices must be constants, or the model's input picking the rows of a table");
  Spec keys = layer_of_type("embedding");
  keys["vocabulary"] = node.extents(0).front();
  keys["width"] = extents.emplace_back(node.extents(0).back());
  return signal_of(
      node.model.add({keys, {node.model.arranged(tokens, {}, tokens.source.shape)}, {node.weights(0)}}),
      extents, {}, tokens.batch);
}

Known gather(const Node& node) {
  if (!node.is_constant(1)) return embedding(node);
  const Signal x = node.signal(0);
  const Index axis = axis_within_a_sample(x, node.integer("axis", 0));
  Extents picks = node.integers(1), extents = node.extents(0);
  for (Index& pick : picks) pick = axis_in(extents[axis], pick);
  const Extents own = node.extents(1);
  extents.insert(extents.erase(extents.begin() + axis), own.begin(), own.end());
  return reshaped(node, picked(node, x, axis, picks), extents);
}

Known concat(const Node& node) {
  std::vector<Signal> parts;
  for (Index i = 0; i < node.input_count(); ++i) {
    if (!node.is_constant(i) || node.constant(i).size() > 0) parts.push_back(node.signal(i));
  }
  return joined(node, parts, node.integer("axis"));
}

Known identity(const Node& node) {
  if (node.type() == "Cast" && node.integer("to") != onnx::TensorProto::FLOAT)
    throw Error("'to' must be FLOAT");
  if (node.type() == "CastLike" && node.is_constant(0) && !node.is_constant(1)) {
    const Constant& from = node.constant(0);
    return from.is_real ? node.input(0)
                        : known({from.extents, true, {from.integers.begin(), from.integers.end()}});
  }
  return node.signal(0);
}

}  // namespace

void add_movement(Operators& all) {
  all["Identity"] = {only(identity)};
  // `saturate` and `round_mode` are for types that `to` may not name.
  all["Cast"] = all["CastLike"] = {only(identity), {"to", "saturate", "round_mode"}};
  all["Reshape"] = {only(reshape), {"allowzero"}, only(reshape_constant)};
  all["Flatten"] = {only(reshape), {"axis"}, only(reshape_constant)};
  all["Squeeze"] = all["Unsqueeze"] = {only(reshape), {"axes"}, only(reshape_constant)};
  all["Transpose"] = {only(transpose), {"perm"}, only(transpose_constant)};
  all["Slice"] = {slice, {"axes", "ends", "starts"}, slice_constant};
  all["Split"] = {slice, {"axis", "num_outputs", "split"}, slice_constant, limits::kOnnxNodes};
  all["Expand"] = {only(expand), {}, only(expand_constant)};
  all["Tile"] = {only(tile), {}, only(tile_constant)};
  all["Gather"] = {only(gather), {"axis"}};
  all["Concat"] = {only(concat), {"axis"}};
}

}  // namespace pragmanet::onnx_io
