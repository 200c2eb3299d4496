// The nodes that compute nothing when the model runs: arithmetic on constants, which exporters use to work
// out shapes and paddings, and new shapes for a signal's elements.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/error.hpp"
#include "core/limits.hpp"
#include "io/onnx/import/node.hpp"

namespace pragmanet::onnx_io {
namespace {

/// Throws for more than a shape could need, since a few bytes of a file can ask for any size.
void require_small(const Extents& extents) {
  if (volume_of(extents) > limits::kOnnxComputed)
    throw Error("it makes {}, and the limit is {} elements", text_of(extents), limits::kOnnxComputed);
}

Known whole_numbers(std::vector<Index> values) {
  return known({{std::ssize(values)}, false, {}, std::move(values)});
}

Known constant(const Node& node, Description&) {
  if (node.has("value_int")) return known({{}, false, {}, {node.integer("value_int")}});
  if (node.has("value_float")) return known({{}, true, {node.real("value_float", 0)}});
  return node.has("value_ints") ? whole_numbers(node.list("value_ints")) : known(node.tensor("value"));
}

Known identity(const Node& node, Description&) { return node.input(0); }

Known shape(const Node& node, Description&) {
  const Extents all = node.extents(0);
  const Index rank = std::ssize(all);
  const auto place = [&](Index axis) { return std::clamp<Index>(axis < 0 ? axis + rank : axis, 0, rank); };
  const Index start = place(node.integer("start", 0)),
              end = std::max(start, place(node.integer("end", rank)));
  return whole_numbers({all.begin() + start, all.begin() + end});
}

Signal with_channels_moved(Signal x) {
  x.channels_last = !x.channels_last;
  x.extents = extents_of(x.shape, std::ssize(x.extents) - 1, x.channels_last);
  return x;
}

Known reshaped(const Node& node, const Extents& extents) {
  if (volume_of(extents) != volume_of(node.extents(0)))
    throw Error("{} cannot become {}", text_of(node.extents(0)), text_of(extents));
  if (node.is_constant(0)) {
    Constant result = node.constant(0);
    result.extents = extents;
    return known(std::move(result));
  }
  Signal y = node.signal(0);
  if (extents.size() < 2 || extents.size() > 5 || extents.front() != node.batch)
    throw Error("its result, {}, must keep the batch's axis and have up to four more", text_of(extents));
  const Extents sample(extents.begin() + 1, extents.end());
  // Where there is one channel or one pixel, exporters move the channels by reshaping.
  const bool moves =
      sample != y.extents && y.extents.size() > 1 && (y.shape.channels == 1 || y.shape.pixels() == 1);
  if (moves && sample == with_channels_moved(y).extents) return with_channels_moved(y);
  if (sample != y.extents && y.shape.pixels() == 1)
    y.channels_last = sample.size() > 1 && sample.front() != y.shape.size();
  if (y.shape.pixels() == 1 && y.channels_last && sample.back() == y.shape.size()) y.extents = sample;
  if (sample != y.extents && sample.front() != y.shape.size())
    throw Error("it may only flatten, but makes {} of {}", text_of(sample), text_of(y.extents));
  if (sample != y.extents && sample.size() > 1 && y.shape.pixels() > 1)
    throw Error("it may not turn pixels into channels");
  y.extents = sample;
  return y;
}

Known reshape(const Node& node, Description&) {
  const Extents old = node.extents(0);
  Extents extents = node.integers(1);
  for (std::size_t axis = 0; axis < std::min(extents.size(), old.size()); ++axis) {
    if (extents[axis] == 0 && node.integer("allowzero", 0) == 0) extents[axis] = old[axis];
  }
  if (const auto rest = std::ranges::find(extents, -1); rest != extents.end()) {
    *rest = 1;
    *rest = volume_of(old) / std::max<Index>(volume_of(extents), 1);
  }
  return reshaped(node, extents);
}

Known flatten(const Node& node, Description&) {
  const Extents old = node.extents(0);
  const Index axis = node.integer("axis", 1);
  const auto middle = axis == std::ssize(old) ? old.end() : old.begin() + axis_in(std::ssize(old), axis);
  return reshaped(node, {volume_of({old.begin(), middle}), volume_of({middle, old.end()})});
}

std::set<Index> axes_of(const Node& node, Index rank) {
  std::set<Index> axes;
  for (const Index axis : node.list("axes", 1)) axes.insert(axis_in(rank, axis));
  return axes;
}

Known squeeze(const Node& node, Description&) {
  const Extents old = node.extents(0);
  const std::set<Index> axes = axes_of(node, std::ssize(old));
  Extents extents;
  for (Index axis = 0; axis < std::ssize(old); ++axis) {
    const bool is_batch = axis == 0 && !node.is_constant(0);
    if (axes.empty() ? old[axis] != 1 || is_batch : !axes.contains(axis)) extents.push_back(old[axis]);
  }
  return reshaped(node, extents);
}

Known unsqueeze(const Node& node, Description&) {
  Extents extents = node.extents(0);
  for (const Index axis : axes_of(node, std::ssize(extents) + std::ssize(node.list("axes", 1))))
    extents.insert(extents.begin() + std::min(axis, std::ssize(extents)), 1);
  return reshaped(node, extents);
}

Known transpose(const Node& node, Description&) {
  if (!node.is_constant(0)) {
    const Signal& x = node.signal(0);
    if (x.extents.size() == 1 ||
        node.list("perm") != moving_channels(std::ssize(x.extents) - 1, !x.channels_last))
      throw Error("it may only move the channels to the end, or back");
    return with_channels_moved(x);
  }
  const Constant& from = node.constant(0);
  std::vector<Index> backwards(from.extents.size());
  std::iota(backwards.rbegin(), backwards.rend(), 0);
  const std::vector<Index> order = node.list("perm", backwards);
  if (!std::ranges::is_permutation(order, backwards)) throw Error("'perm' must name each axis once");
  Constant result = transposed(from, order);
  result.transposed_from = node.proto.input(0);
  return known(std::move(result));
}

Known gather(const Node& node, Description&) {
  const Constant& from = node.constant(0);
  if (from.extents.size() != 1) throw Error("it may only pick from a list");
  axis_in(1, node.integer("axis", 0));
  std::vector<Index> places = node.integers(1);
  for (Index& place : places) place = axis_in(from.size(), place);
  return known(from.picked(node.extents(1), places));
}

Known slice(const Node& node, Description&) {
  const Constant& from = node.constant(0);
  const std::vector<Index>&starts = node.integers(1), &ends = node.integers(2);
  std::vector<Index> axes(starts.size());
  std::iota(axes.begin(), axes.end(), 0);
  if (node.has_input(3)) axes = node.integers(3);
  const std::vector<Index> steps =
      node.has_input(4) ? node.integers(4) : std::vector<Index>(starts.size(), 1);
  if (ends.size() != starts.size() || axes.size() != starts.size() || steps.size() != starts.size())
    throw Error("its lists differ in length");
  Extents extents = from.extents;
  std::vector<Index> strides = strides_of(extents);
  std::set<Index> sliced;
  Index first = 0;
  for (std::size_t i = 0; i < starts.size(); ++i) {
    const Index axis = axis_in(std::ssize(extents), axes[i]), extent = extents[axis];
    if (!sliced.insert(axis).second) throw Error("it names an axis twice");
    if (steps[i] == 0) throw Error("a step is 0");
    const Index step = std::clamp(steps[i], -extent - 1, extent + 1), back = step < 0 ? 1 : 0;
    const auto place = [&](Index at) { return std::clamp(at < 0 ? at + extent : at, -back, extent - back); };
    const Index start = place(starts[i]), length = (place(ends[i]) - start) * (back ? -1 : 1);
    extents[axis] = length > 0 ? ceil_div(length, std::abs(step)) : 0;
    first += start * strides[axis];
    strides[axis] *= step;
  }
  return known(from.picked(extents, strided_places(extents, strides, first)));
}

Known filled(const Node& node, Description&) {
  const Constant value = node.has("value") ? node.tensor("value") : Constant{{1}, true, {0}};
  if (value.size() != 1) throw Error("'value' must be one number");
  require_small(node.integers(0));
  return known(value.picked(node.integers(0), std::vector<Index>(volume_of(node.integers(0)))));
}

Known cast(const Node& node, Description&) {
  const Index type = node.integer("to");
  const bool to_real = type == onnx::TensorProto::FLOAT;
  if (!to_real && type != onnx::TensorProto::INT64) throw Error("'to' must be FLOAT or INT64");
  if (to_real && !node.is_constant(0)) return node.input(0);
  const Constant& from = node.constant(0);
  if (from.is_real == to_real) return node.input(0);
  Constant result{from.extents, to_real, {from.integers.begin(), from.integers.end()}};
  for (const float value : from.reals) {
    if (!(std::abs(value) < 0x1p62)) throw Error("{} is no integer", value);
    result.integers.push_back(static_cast<Index>(value));
  }
  return known(std::move(result));
}

template <class T>
std::vector<T> folded(const std::string& type, const std::vector<T>& left, const std::vector<T>& right) {
  std::vector<T> result(left.size() == 1 ? right.size() : left.size());
  for (std::size_t i = 0; i < result.size(); ++i) {
    const double a = left[i % left.size()], b = right[i % right.size()];
    const double value = type == "Add" ? a + b : type == "Sub" ? a - b : type == "Mul" ? a * b : a / b;
    if (!(std::abs(value) < 0x1p53)) throw Error("its result is out of range");
    result[i] = static_cast<T>(value);
  }
  return result;
}

}  // namespace

Known fold_arithmetic(const Node& node) {
  const Constant &a = node.constant(0), &b = node.constant(1);
  if (a.is_real != b.is_real || (a.extents != b.extents && a.size() != 1 && b.size() != 1))
    throw Error("its constants must be alike, or one of them a single number");
  const bool as_b = a.size() == 1 && (b.size() != 1 || b.extents.size() > a.extents.size());
  return known({as_b ? b.extents : a.extents, a.is_real, folded(node.type(), a.reals, b.reals),
                folded(node.type(), a.integers, b.integers)});
}

Known fold_concat(const Node& node) {
  std::vector<Index> values;
  axis_in(1, node.integer("axis"));
  for (Index i = 0; i < node.input_count(); ++i) {
    if (node.extents(i).size() != 1) throw Error("of constants, it may only join lists");
    std::ranges::copy(node.integers(i), std::back_inserter(values));
    require_small({std::ssize(values)});
  }
  return whole_numbers(values);
}

Operators shape_operators() {
  return {{"Constant", {constant, {"value", "value_float", "value_int", "value_ints"}}},
          {"ConstantOfShape", {filled, {"value"}}},
          {"Identity", {identity, {}}},
          {"Cast", {cast, {"to", "saturate"}}},  // `saturate` is for types that `to` may not name.
          {"Shape", {shape, {"end", "start"}}},
          {"Reshape", {reshape, {"allowzero"}}},
          {"Flatten", {flatten, {"axis"}}},
          {"Squeeze", {squeeze, {"axes"}}},
          {"Unsqueeze", {unsqueeze, {"axes"}}},
          {"Transpose", {transpose, {"perm"}}},
          {"Gather", {gather, {"axis"}}},
          {"Slice", {slice, {}}}};
}

}  // namespace pragmanet::onnx_io
