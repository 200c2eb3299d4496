// Matrix products: with weights, of two tensors, and as an attention.
#include <set>

#include "io/onnx/import/operators/operators.hpp"

namespace pragmanet::onnx_io {
namespace {

Signal with_extents(Signal x, Extents extents) {
  x.layout.extents = std::move(extents);
  return x;
}

Signal with_matrices_turned(const Node& node, const Signal& x) {
  Extents order = counting(x.rank());
  std::swap(order[x.rank() - 2], order[x.rank() - 1]);
  return transposed(node, x, order);
}

/// `weight` is [outputs][inputs], for the last axis of x.
Signal dense(const Node& node, const Signal& x, std::vector<Weights> weights) {
  const Index axis = axis_within_a_sample(x, -1), inputs = x.extents().back();
  const bool flat = volume_of(x.extents()) == inputs;
  Description::Entry entry{layer_of_type(flat ? "dense" : "linear"), {}, std::move(weights)};
  Extents extents = x.extents();
  entry.keys["outputs"] = extents.back() = entry.weights.front().tensor.extents.front();
  entry.keys["bias"] = entry.weights.size() > 1;
  // A dense layer flattens an image as ONNX does, with the channels first.
  const Shape& image = x.source.shape;
  const bool flattens =
      flat && x.is_whole() && x.layout.nest == Layout::dense({image.channels, image.pixels()}, {1, 0}).nest;
  entry.inputs = {flattens ? node.model.settled(x).source : with_channels(node.model, x, {axis})};
  return signal_of(node.model.add(std::move(entry)), extents, order_ending_in(x, {axis}), x.batch);
}

/// The biases' sum, for as few heads as they repeat after.
Output bias_of(const Node& node, const Scores& scores, Index heads, Index queries, Index keys) {
  Index repeats = heads;
  for (const Signal& bias : scores.biases) {
    const Layout::Nest& nest = bias.layout.nest;
    repeats = nest.empty() || nest.front().stride != 0 ? 1 : std::gcd(repeats, nest.front().size);
  }
  std::optional<Signal> sum;
  for (Signal bias : scores.biases) {
    if (repeats > 1) bias.layout.nest.front().size /= repeats;
    bias.layout = Layout::of_axes({bias.layout.nest}, bias.layout.offset);
    bias.batch = std::nullopt;
    sum = sum ? combined(node, *sum, bias, Broadcast::Kind::add) : bias;
  }
  return node.model.arranged(sum.value(), {}, {keys, heads / repeats, queries});
}

/// Nothing unless the three have the same heads.
std::optional<Signal> attention(const Node& node, const Signal& weights, const Signal& values) {
  const Scores& scores = *weights.scores;
  const Index rank = values.rank();
  const auto outer = [](const Signal& x) { return Extents(x.extents().begin(), x.extents().end() - 2); };
  for (const Signal* x : {&weights, &scores.queries, &scores.keys}) {
    if (rank < 2 || x->rank() != rank || outer(*x) != outer(values) || x->batch != values.batch)
      return std::nullopt;
  }
  std::array parts{scores.queries, with_matrices_turned(node, scores.keys), values};
  const Index all = volume_of(outer(values)), L = parts[0].extents()[rank - 2],
              depth = parts[0].extents().back();
  // The heads are those that lie side by side in the queries, if any do.
  const auto axes = with_extents(parts[0], {all, L, depth}).layout.axes();
  const Index heads = axes && !axes->front().empty() && axes->front().back().stride == depth
                          ? axes->front().back().size
                      : rank > 3 ? outer(values).back()
                                 : 1,
              rows = all / heads;

  Description::Entry entry{layer_of_type("attention")};
  entry.keys["heads"] = heads;
  entry.keys["scale"] = static_cast<float>(scores.factor * parts[0].factor * parts[1].factor);
  const Layout::Nest packed_nest =
      Layout::of_axes({{{rows, L * 3 * heads * depth}, {heads, depth}, {L, 3 * heads * depth}, {depth, 1}}},
                      0)
          .nest;
  bool packed = values.source.shape.size() == 3 * all * L * depth;
  for (Index i = 0; Signal & part : parts) {
    part = with_extents(part, {rows, heads, part.extents()[rank - 2], part.extents().back()});
    part.factor = 1;
    packed = packed && !part.make_source && part.source == values.source &&
             part.extents() == parts[0].extents() && part.layout.nest == packed_nest &&
             part.layout.offset == i++ * heads * depth;
  }
  for (const Signal& part : std::span(parts).first(packed ? 0 : 3))
    entry.inputs.push_back(
        node.model.arranged(part, {0, 2, 1, 3}, {heads * part.extents()[3], rows, part.extents()[2]}));
  if (packed) entry.inputs = {{values.source.layer, {3 * heads * depth, rows, L}}};
  if (!scores.biases.empty()) entry.inputs.push_back(bias_of(node, scores, all, L, weights.extents().back()));
  Extents extents = weights.extents();
  extents.back() = values.extents().back();
  Signal y = signal_of(node.model.add(std::move(entry)), {rows, heads, L, extents.back()}, {0, 2, 1, 3},
                       values.batch);
  y.factor = weights.factor * values.factor;
  return with_extents(y, extents);
}

/// NumPy's, of matrices or stacks of them.
Signal product(const Node& node, Signal a, Signal b) {
  Extents left = node.extents(a), right = node.extents(b);
  if (left.empty() || right.empty() || left.back() != right[std::max<Index>(b.rank() - 2, 0)])
    throw Error("{} cannot be multiplied by {}", text_of(left), text_of(right));
  if (a.rank() == 1 || b.rank() == 1) {
    const bool row = a.rank() == 1, column = b.rank() == 1;
    if (row) left.insert(left.begin(), 1);
    if (column) right.push_back(1);
    const Signal y = product(node, reshaped(node, a, left), reshaped(node, b, right));
    Extents extents = node.extents(y);
    extents.erase(extents.end() - (row ? 2 : 1), extents.end() - (column ? 0 : 1));
    return reshaped(node, y, extents);
  }
  axis_within_a_sample(a, -1), axis_within_a_sample(b, -1), axis_within_a_sample(b, -2);
  if (a.scores && a.scores->normalised) {
    if (std::optional<Signal> y = attention(node, a, b)) return *y;
  }
  Extents all = broadcast({left.begin(), left.end() - 2}, {right.begin(), right.end() - 2});
  all.insert(all.end(), {1, 1});
  std::optional<BatchAxis> batch = a.batch ? a.batch : b.batch;
  if (batch) batch->axis += std::ssize(all) - (a.batch ? a : b).rank();
  const bool in_rows = batch && batch->axis == std::ssize(all) - 2;
  if (in_rows && b.batch) throw Error("it would mix the samples of a batch");
  a = aligned(node, a, all, batch), b = aligned(node, b, all, in_rows ? std::nullopt : batch);
  const Index M = a.extents()[a.rank() - 2], K = a.extents().back(), N = b.extents().back();
  const Extents outer =
      broadcast({a.extents().begin(), a.extents().end() - 2}, {b.extents().begin(), b.extents().end() - 2});
  const auto stack = [&](Index rows, Index columns) {
    Extents extents = outer;
    extents.insert(extents.end(), {rows, columns});
    return extents;
  };
  a = expanded(node.model, a, stack(M, K)), b = expanded(node.model, b, stack(K, N));
  a.scores = b.scores = nullptr;
  const Index matrices = volume_of(outer);
  const Output output = node.model.add(
      {layer_of_type("matmul"),
       {node.model.arranged(a, {}, {K, matrices, M}), node.model.arranged(b, {}, {N, matrices, K})}});
  Signal y = signal_of(output, stack(M, N), {}, batch);
  if (!in_rows) y.scores = std::make_shared<const Scores>(Scores{a, b});
  return y;
}

/// Gemm and MatMul. With weights, the factors alpha and beta go into those.
Known gemm(const Node& node) {
  const auto factor = [&](Index i, const char* turn) {
    const Signal x = node.signal(i);
    return node.integer(turn, 0) != 0 && x.rank() > 1 ? with_matrices_turned(node, x) : x;
  };
  const auto are_weights = [&](Index i) {
    return node.is_constant(i) && (node.is_fixed(i) || !node.constant(i).saved_as.empty());
  };
  const auto scaled = [&](Weights weights, const char* attribute) {
    for (float& value : weights.tensor.values) value *= node.real(attribute, 1);
    return weights;
  };
  const Signal x = factor(0, "transA");
  const bool has_term = node.has_input(2) && node.real("beta", 1) != 0;
  Signal y;
  bool has_bias = false;
  if (are_weights(1) && node.extents(1).size() == 2 && x.rank() > 0) {
    std::vector weights{scaled(node.weights(1), "alpha")};
    StoredTensor& weight = weights.front().tensor;
    if (node.integer("transB", 0) == 0) {
      Constant turned = transposed({weight.extents, true, std::move(weight.values)}, {1, 0});
      weight = {turned.extents, std::move(turned.reals)};
    }
    const Index outputs = weight.extents.front();
    has_bias = has_term && are_weights(2) &&
               (node.extents(2) == Extents{outputs} || node.extents(2) == Extents{1, outputs});
    if (has_bias) weights.emplace_back(scaled(node.weights(2), "beta")).tensor.extents = {outputs};
    y = dense(node, x, std::move(weights));
  } else {
    y = product(node, x, factor(1, "transB"));
    y.factor *= node.real("alpha", 1);
  }
  if (!has_term || has_bias) return y;
  Signal term = node.signal(2);
  term.factor *= node.real("beta", 1);
  return combined(node, y, term, Broadcast::Kind::add);
}

/// A product of two stacks of matrices, whose axes may come in any order.
Known einsum(const Node& node) {
  std::string equation = node.text("equation", "");
  std::erase(equation, ' ');
  const auto refusal = [&] { return Error("'{}' is not a product of two stacks of matrices", equation); };
  const std::size_t comma = equation.find(','), arrow = equation.find("->");
  if (node.input_count() != 2 || comma > arrow || arrow == std::string::npos) throw refusal();
  const std::string left = equation.substr(0, comma), right = equation.substr(comma + 1, arrow - comma - 1),
                    result = equation.substr(arrow + 2);
  const auto has = [](const std::string& letters, char letter) {
    return letters.find(letter) != std::string::npos;
  };
  std::string stack, rows, columns, summed;
  for (const char letter : result)
    (!has(right, letter) ? rows : !has(left, letter) ? columns : stack) += letter;
  for (const char letter : left) summed += has(result, letter) ? "" : std::string{letter};
  if (rows.size() != 1 || columns.size() != 1 || summed.size() != 1) throw refusal();
  const auto ordered = [&](const Signal& x, const std::string& from, const std::string& to) {
    if (std::ssize(from) != x.rank() || !std::ranges::is_permutation(from, to) ||
        std::set(from.begin(), from.end()).size() != from.size())
      throw refusal();
    Extents order;
    for (const char letter : to) order.push_back(static_cast<Index>(from.find(letter)));
    return from == to ? x : transposed(node, x, order);
  };
  return ordered(product(node, ordered(node.signal(0), left, stack + rows + summed),
                         ordered(node.signal(1), right, stack + summed + columns)),
                 stack + rows + columns, result);
}

}  // namespace

void add_products(Operators& all) {
  all["Gemm"] = {only(gemm), {"alpha", "beta", "transA", "transB"}};
  all["MatMul"] = {only(gemm)};
  all["Einsum"] = {only(einsum), {"equation"}};
}

}  // namespace pragmanet::onnx_io
