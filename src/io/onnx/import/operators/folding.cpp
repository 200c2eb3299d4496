// Arithmetic on constants, with which exporters work out shapes, paddings and masks.
#include <cmath>

#include "io/onnx/import/operators/operators.hpp"

namespace pragmanet::onnx_io {
namespace {

using Number = long double;  // It holds any integer of 64 bits.

void append(Constant& constant, Number value) {
  if (constant.is_real) return constant.reals.push_back(static_cast<float>(value));
  if (!(value >= -0x1p63L && value < 0x1p63L)) throw Error("its result is out of range");
  constant.integers.push_back(static_cast<Index>(value));
}

Constant whole_numbers(std::vector<Index> values) {
  return {{std::ssize(values)}, false, {}, std::move(values)};
}

Constant literal(const Node& node) {
  if (node.has("value_int")) return {{}, false, {}, {node.integer("value_int")}};
  if (node.has("value_float")) return {{}, true, {node.real("value_float", 0)}};
  return node.has("value_ints") ? whole_numbers(node.list("value_ints")) : node.tensor("value");
}

Known shape(const Node& node) {
  const Extents all = node.extents(0);
  if (node.type() == "Size") return known({{}, false, {}, {volume_of(all)}});
  const Index rank = std::ssize(all);
  const auto place = [&](Index axis) { return std::clamp<Index>(axis < 0 ? axis + rank : axis, 0, rank); };
  const Index start = place(node.integer("start", 0)),
              end = std::max(start, place(node.integer("end", rank)));
  return known(whole_numbers({all.begin() + start, all.begin() + end}));
}

Constant filled(const Node& node) {
  Constant value = node.has("value") ? node.tensor("value") : Constant{{1}, true, {0}};
  if (value.size() != 1) throw Error("'value' must be one number");
  value.extents = {};
  return expanded(value, node.integers(0));
}

Constant range(const Node& node) {
  for (const Index i : {0, 1, 2}) {
    if (node.constant(i).size() != 1) throw Error("each input must be one number");
  }
  const Number first = node.constant(0).at(0), step = node.constant(2).at(0),
               count = std::ceil((node.constant(1).at(0) - first) / step);
  if (!(count < 0x1p40)) throw Error("it has no end");
  Constant result{{count > 0 ? static_cast<Index>(count) : 0}, node.constant(0).is_real};
  require_small(result.extents);
  for (Index i = 0; i < result.extents.front(); ++i) append(result, first + i * step);
  return result;
}

Constant cast(const Node& node) {
  using Type = onnx::TensorProto;
  const Constant& from = node.constant(0);
  const Index like = node.type() == "CastLike" && node.is_constant(1) && !node.constant(1).is_real
                         ? Type::INT64
                         : Type::FLOAT,
              type = node.type() == "Cast" ? node.integer("to") : like;
  Constant result{from.extents, type == Type::FLOAT || type == Type::DOUBLE};
  if (!result.is_real && type != Type::INT64 && type != Type::INT32 && type != Type::BOOL)
    throw Error("'to' must be FLOAT, DOUBLE, INT64, INT32 or BOOL");
  for (Index i = 0; i < from.size(); ++i) append(result, type == Type::BOOL ? from.at(i) != 0 : from.at(i));
  result.saved_as = from.saved_as;
  return result;
}

/// A function of each input's element. Its result has the type of input `typed_as`, or without that is true
/// or false.
auto each(Number (*function)(const Number*), std::size_t inputs, std::optional<std::size_t> typed_as = 0) {
  return [=](const Node& node, Index) {
    if (static_cast<std::size_t>(node.input_count()) != inputs)
      throw Error("of constants, it must have {}", counted(inputs, "input"));
    Extents extents;
    for (std::size_t i = 0; i < inputs; ++i) extents = broadcast(extents, node.extents(i));
    std::vector<Constant> operands(inputs);
    for (std::size_t i = 0; i < inputs; ++i)
      operands[i] = node.extents(i) == extents ? node.constant(i) : expanded(node.constant(i), extents);
    Constant result{extents, typed_as && operands[*typed_as].is_real};
    std::array<Number, 3> x{};
    for (Index at = 0; at < operands.front().size(); ++at) {
      for (std::size_t i = 0; i < inputs; ++i) x[i] = operands[i].at(at);
      append(result, function(x.data()));
    }
    return result;
  };
}

Constant concat_constants(const Node& node) {
  Constant result{node.extents(0), node.constant(0).is_real};
  const Index axis = axis_in(std::ssize(result.extents), node.integer("axis"));
  const Index outer = volume_of({result.extents.begin(), result.extents.begin() + axis});
  for (Index i = 1; i < node.input_count(); ++i) {
    Extents own = node.extents(i);
    if (own.size() == result.extents.size())
      result.extents[axis] += own[axis], own[axis] = result.extents[axis];
    if (own != result.extents) throw Error("its inputs differ in shape");
  }
  require_small(result.extents);
  for (Index row = 0; row < outer && volume_of(result.extents) > 0; ++row) {
    for (Index i = 0; i < node.input_count(); ++i) {
      const Constant& part = node.constant(i);
      for (Index at = part.size() / outer * row; at < part.size() / outer * (row + 1); ++at)
        append(result, part.at(at));
    }
  }
  return result;
}

Constant gather_constant(const Node& node) {
  Extents extents = node.extents(0);
  const Index axis = axis_in(std::ssize(extents), node.integer("axis", 0)), length = extents[axis];
  const Index inner = volume_of({extents.begin() + axis + 1, extents.end()});
  const Extents own = node.extents(1);
  extents.insert(extents.erase(extents.begin() + axis), own.begin(), own.end());
  require_small(extents);
  for (const Index pick : node.integers(1)) axis_in(length, pick);
  std::vector<Index> places;
  for (Index first = 0; first < node.constant(0).size() && volume_of(extents) > 0; first += length * inner) {
    for (const Index pick : node.integers(1)) {
      for (Index i = 0; i < inner; ++i) places.push_back(first + axis_in(length, pick) * inner + i);
    }
  }
  return node.constant(0).picked(extents, places);
}

/// An assignment to a slice, or a reduction into one.
Constant scatter(const Node& node) {
  using Reduction = Number (*)(Number old, Number update);
  const Reduction sum = [](Number old, Number update) { return old + update; };
  const std::map<std::string, Reduction> reductions{
      {"none", [](Number, Number update) { return update; }},
      {"add", sum},
      {"mean", sum},
      {"mul", [](Number old, Number update) { return old * update; }},
      {"max", [](Number old, Number update) { return std::max(old, update); }},
      {"min", [](Number old, Number update) { return std::min(old, update); }}};
  const std::string word = node.text("reduction", "none");
  if (!reductions.contains(word)) throw Error("'reduction' is '{}'", word);
  const Constant &data = node.constant(0), &updates = node.constant(2);
  const Index depth = node.extents(1).empty() ? 0 : node.extents(1).back();
  if (depth < 1 || depth > std::ssize(data.extents) || data.is_real != updates.is_real)
    throw Error("its inputs do not suit each other");
  const Index inner = volume_of({data.extents.begin() + depth, data.extents.end()}),
              parts = node.constant(1).size() / depth;
  if (updates.size() != parts * inner) throw Error("its updates do not suit its indices");
  std::vector<Number> values(data.size());
  std::vector<Index> counts(data.size(), 1);
  for (Index i = 0; i < data.size(); ++i) values[i] = data.at(i);
  for (Index part = 0; part < parts; ++part) {
    Index place = 0;
    for (Index axis = 0; axis < depth; ++axis)
      place = place * data.extents[axis] + axis_in(data.extents[axis], node.integers(1)[part * depth + axis]);
    for (Index i = 0, at = place * inner; i < inner; ++i, ++at)
      values[at] = reductions.at(word)(values[at], updates.at(part * inner + i)), ++counts[at];
  }
  Constant result{data.extents, data.is_real};
  for (Index i = 0; i < data.size(); ++i) {
    const Number value = word == "mean" ? values[i] / counts[i] : values[i];
    append(result, data.is_real ? value : std::floor(value));
  }
  return result;
}

Constant running_sums(const Node& node) {
  const Constant& from = node.constant(0);
  if (node.constant(1).size() != 1) throw Error("its axis must be one number");
  const Index axis = axis_in(std::ssize(from.extents), node.integers(1).front());
  const Index inner = volume_of({from.extents.begin() + axis + 1, from.extents.end()});
  Constant result{from.extents, from.is_real};
  for (Index i = 0; i < from.size(); ++i)
    append(result, from.at(i) + (i / inner % from.extents[axis] > 0 ? result.at(i - inner) : 0));
  return result;
}

Constant clip_constant(const Node& node) {
  const auto limit = [&](Index i, const char* attribute, float otherwise) -> Number {
    if (!node.has_input(i)) return node.real(attribute, otherwise);
    if (node.constant(i).size() != 1) throw Error("each limit must be one number");
    return node.constant(i).at(0);
  };
  constexpr float largest = std::numeric_limits<float>::max();
  const Number low = limit(1, "min", -largest), high = limit(2, "max", largest);
  const Constant& from = node.constant(0);
  Constant result{from.extents, from.is_real};
  for (Index i = 0; i < from.size(); ++i) append(result, std::min(std::max<Number>(from.at(i), low), high));
  return result;
}

Constant products(const Node& node) {
  const Constant& from = node.constant(0);
  const std::set<Index> axes = reduced_axes(node);
  Extents kept = from.extents;
  for (const Index axis : axes) kept[axis] = 1;
  require_small(kept);
  std::vector<Number> values(volume_of(kept), 1);
  if (from.size() > 0) {
    for (Index i = 0; const Index place : Layout::dense(kept).expanded(from.extents).places())
      values[place] *= from.at(i++);
  }
  Constant result{after_reduction(node, kept, axes), from.is_real};
  for (const Number value : values) append(result, value);
  return result;
}

/// With the divisor's sign.
Number floored_remainder(const Number* x) {
  const Number rest = std::fmod(x[0], x[1]);
  return rest != 0 && (rest < 0) != (x[1] < 0) ? rest + x[1] : rest;
}

}  // namespace

void add_folding(Operators& all) {
  all["Constant"] = {{}, {"value", "value_float", "value_int", "value_ints"}, only(literal)};
  all["ConstantOfShape"] = {{}, {"value"}, only(filled)};
  all["Shape"] = {only(shape), {"end", "start"}};
  all["Size"] = {only(shape)};
  all["Range"].fold = only(range);
  all["Cast"].fold = all["CastLike"].fold = only(cast);
  all["Concat"].fold = only(concat_constants);
  all["Gather"].fold = only(gather_constant);
  all["Clip"].fold = only(clip_constant);
  all["CumSum"].fold = only(running_sums);
  all["ScatterND"] = {{}, {"reduction"}, only(scatter)};
  all["ReduceProd"] = {{}, {"axes", "keepdims", "noop_with_empty_axes"}, only(products)};
  using X = const Number*;
  all["Add"].fold = each([](X x) { return x[0] + x[1]; }, 2);
  all["Sub"].fold = each([](X x) { return x[0] - x[1]; }, 2);
  all["Mul"].fold = each([](X x) { return x[0] * x[1]; }, 2);
  all["Div"].fold = each([](X x) { return x[0] / x[1]; }, 2);
  all["Pow"].fold = each([](X x) { return std::pow(x[0], x[1]); }, 2);
  all["Max"].fold = each([](X x) { return std::max(x[0], x[1]); }, 2);
  all["Min"].fold = each([](X x) { return std::min(x[0], x[1]); }, 2);
  all["Mod"] = {{}, {"fmod"}, [](const Node& node, Index which) {
                  return node.integer("fmod", 0) != 0
                             ? each([](X x) { return std::fmod(x[0], x[1]); }, 2)(node, which)
                             : each(floored_remainder, 2)(node, which);
                }};
  all["Neg"].fold = each([](X x) { return -x[0]; }, 1);
  all["Sqrt"].fold = each([](X x) { return std::sqrt(x[0]); }, 1);
  all["Reciprocal"].fold = each([](X x) { return 1 / x[0]; }, 1);
  all["Floor"].fold = each([](X x) { return std::floor(x[0]); }, 1);
  all["Ceil"].fold = each([](X x) { return std::ceil(x[0]); }, 1);
  all["Sin"].fold = each([](X x) { return std::sin(x[0]); }, 1);
  all["Cos"].fold = each([](X x) { return std::cos(x[0]); }, 1);
  all["Where"].fold = each([](X x) { return x[0] != 0 ? x[1] : x[2]; }, 3, 1);
  all["Not"].fold = each([](X x) -> Number { return x[0] == 0; }, 1, {});
  all["And"].fold = each([](X x) -> Number { return x[0] != 0 && x[1] != 0; }, 2, {});
  all["Or"].fold = each([](X x) -> Number { return x[0] != 0 || x[1] != 0; }, 2, {});
  all["Equal"].fold = each([](X x) -> Number { return x[0] == x[1]; }, 2, {});
  all["Less"].fold = each([](X x) -> Number { return x[0] < x[1]; }, 2, {});
  all["Greater"].fold = each([](X x) -> Number { return x[0] > x[1]; }, 2, {});
  all["LessOrEqual"].fold = each([](X x) -> Number { return x[0] <= x[1]; }, 2, {});
  all["GreaterOrEqual"].fold = each([](X x) -> Number { return x[0] >= x[1]; }, 2, {});
}

}  // namespace pragmanet::onnx_io
