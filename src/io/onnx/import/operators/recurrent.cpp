// An LSTM node, as a layer for each of its directions.
#include "io/onnx/import/operators/operators.hpp"

namespace pragmanet::onnx_io {
namespace {

enum Input : std::uint8_t { kX, kW, kR, kBias, kLengths, kFirstHidden, kFirstCell, kPeepholes };

/// In the order of the node's outputs.
constexpr std::array kOutputs{"all", "last", "cell"};

struct Direction {
  Index number, count;
  bool backwards;
};

/// One direction of input i, with its blocks of rows in PyTorch's order, and any two biases as one.
Weights gates_of(const Node& node, Input i, const Direction& direction) {
  const Extents order = i == kPeepholes ? Extents{0, 2, 1} : Extents{0, 2, 3, 1};
  Weights weights = node.weights(i);
  auto& [extents, values] = weights.tensor;
  const Index parts = std::ssize(order) * (i == kBias ? 2 : 1),
              block = std::ssize(values) / direction.count / parts;
  if (extents.size() < 2 || extents.front() != direction.count || extents[1] % parts != 0)
    throw Error("'{}' has the shape {}", weights.name, text_of(extents));
  extents.erase(extents.begin());
  if (i == kBias) extents.front() /= 2;
  std::vector<float> ordered;
  for (const Index which : order) {
    const Index first = (direction.number * parts + which) * block;
    for (Index at = first; at < first + block; ++at)
      ordered.push_back(values[at] + (i == kBias ? values[at + 4 * block] : 0));
  }
  values = std::move(ordered);
  return weights;
}

std::vector<Weights> weights_of(const Node& node, const Direction& direction) {
  std::vector all{gates_of(node, kW, direction), gates_of(node, kR, direction)};
  const Index rows = all.front().tensor.extents.front();
  all.push_back(node.has_input(kBias)
                    ? gates_of(node, kBias, direction)
                    : Weights{node.proto.input(kW) + ".bias", {{rows}, std::vector<float>(rows)}});
  if (node.has_input(kPeepholes)) all.push_back(gates_of(node, kPeepholes, direction));
  if (direction.number == 0) return all;
  for (Weights& weights : all) {
    const bool computed = node.model.computed.contains(weights.name);
    weights.name += "_reverse";
    if (computed) node.model.computed.insert(weights.name);
  }
  return all;
}

/// Along its second axis, which is time.
Signal reversed(Description& model, Signal x) {
  x = model.separable(x, 1);
  std::vector<Layout::Nest> axes = x.layout.axes().value();
  if (axes[1].empty()) return x;
  Layout::Step& time = axes[1].front();
  time.stride = -time.stride;
  x.layout = Layout::of_axes(axes, x.layout.offset - (time.size - 1) * time.stride);
  return x;
}

/// x is [rows][time][channels], and the result [rows][time, or 1][1][hidden].
Signal run(const Node& node, const Signal& x, const Direction& direction, Index which) {
  const Index rows = x.extents()[0], length = x.extents()[1], hidden = node.integer("hidden_size");
  Description::Entry entry{layer_of_type("lstm"),
                           {node.model.arranged(direction.backwards ? reversed(node.model, x) : x, {},
                                                {x.extents()[2], rows, length})},
                           weights_of(node, direction)};
  entry.keys["width"] = hidden;
  entry.keys["peepholes"] = node.has_input(kPeepholes);
  if (node.proto.doc_string() == kUnpadded) entry.keys["padding"] = "skip";
  if (which > 0) entry.keys["output"] = kOutputs.at(which);
  const Signal y =
      signal_of(node.model.add(std::move(entry)), {rows, which == 0 ? length : 1, 1, hidden}, {}, x.batch);
  return direction.backwards ? reversed(node.model, y) : y;
}

std::vector<Direction> directions_of(const Node& node) {
  const std::string word = node.text("direction", "forward");
  if (word == "bidirectional") return {{0, 2, false}, {1, 2, true}};
  if (word != "forward" && word != "reverse") throw Error("'direction' is '{}'", word);
  return {{0, 1, word == "reverse"}};
}

/// Zeros have become a layer if their first extent happens to be the batch's.
bool is_zeros(const Node& node, Input i) {
  if (!node.has_input(i) || node.is_constant(i)) return node.is_all(i, 0);
  const Description::Entry* entry = node.model.entry_of(node.signal(i).source);
  return entry && entry->type() == "constant" &&
         std::ranges::all_of(entry->weights.front().tensor.values, [](float value) { return value == 0; });
}

Known lstm(const Node& node, Index which) {
  if (node.integer("input_forget", 0) != 0 || !is_zeros(node, kFirstHidden) || !is_zeros(node, kFirstCell))
    throw Error("it must start from zeros, and have a forget gate of its own");
  const bool time_first = node.integer("layout", 0) == 0;
  Signal x = node.signal(kX);
  if (x.rank() != 3) throw Error("its input must have three axes");
  if (time_first) x = transposed(node, x, {1, 0, 2});
  axis_within_a_sample(x, 1), axis_within_a_sample(x, 2);
  const Index length = x.extents()[1];
  if (node.has_input(kLengths) &&
      std::ranges::count(node.integers(kLengths), length) != node.constant(kLengths).size())
    throw Error("its sequences must have their full length");

  std::vector<Signal> parts;
  for (const Direction& direction : directions_of(node)) {
    if (which != 1 || !node.is_read(0)) {
      parts.push_back(run(node, x, direction, which));
      continue;
    }
    Signal all = std::get<Signal>(node.known.at(node.proto.output(0)));  // It has the last step too.
    if (time_first) all = transposed(node, all, {2, 0, 1, 3});
    parts.push_back(
        picked(node, picked(node, all, 1, {direction.backwards ? 0 : length - 1}), 2, {direction.number}));
  }
  Signal y = joined(node, parts, 2);
  y.sole = false;
  if (which == 0) return time_first ? transposed(node, y, {1, 2, 0, 3}) : y;
  y.layout.extents.erase(y.layout.extents.begin() + 1);
  return time_first ? transposed(node, y, {1, 0, 2}) : y;
}

}  // namespace

void add_recurrent(Operators& all) {
  all["LSTM"] = {lstm, {"direction", "hidden_size", "input_forget", "layout"}, {}, kOutputs.size()};
}

}  // namespace pragmanet::onnx_io
