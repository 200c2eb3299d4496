// The nodes that work element by element. Each becomes part of the layer before it if that can take it in.
#include <cmath>

#include "core/text.hpp"
#include "io/onnx/import/idioms.hpp"
#include "io/onnx/import/operators/operators.hpp"

namespace pragmanet::onnx_io {
namespace {

using Combining = Broadcast::Kind;

constexpr float kUnbounded = 3e38F;  // Exporters write the largest float for "no bound".

Spec rescaling(const std::vector<float>& scale, const std::vector<float>& shift, float least = -kUnbounded,
               float most = kUnbounded) {
  Spec keys = layer_of_type("rescale");
  for (const float value : scale) keys["scale"].push_back(value);
  for (const float value : shift) keys["shift"].push_back(value);
  if (!(least <= -kUnbounded)) keys["least"] = least;
  if (!(most >= kUnbounded)) keys["most"] = most;
  return keys;
}

Signal times(Signal x, double factor) {
  x.factor *= factor;
  return x;
}

/// The shapes in which the two inputs are read, with neighbouring axes that broadcast alike joined.
std::optional<std::array<Shape, 2>> shapes_for(const Extents& a, const Extents& b, const Extents& order) {
  constexpr std::array kAxes{&Shape::channels, &Shape::width, &Shape::height, &Shape::depth};
  std::array<Shape, 2> shapes;
  std::size_t used = 0;
  std::pair<bool, bool> last{};
  for (auto axis = order.rbegin(); axis != order.rend(); ++axis) {
    const std::pair varies{a[*axis] > 1, b[*axis] > 1};
    if (!varies.first && !varies.second) continue;
    if (std::exchange(last, varies) != varies && ++used > kAxes.size()) return std::nullopt;
    shapes[0].*kAxes[used - 1] *= a[*axis];
    shapes[1].*kAxes[used - 1] *= b[*axis];
  }
  return shapes;
}

}  // namespace

Signal rescaled(Description& model, const Signal& x, const std::vector<float>& scale,
                const std::vector<float>& shift) {
  return model.mapped(x, rescaling(scale, shift));
}

Signal combined(const Node& node, Signal a, Signal b, Combining kind) {
  Description& model = node.model;
  const Extents all = broadcast(node.extents(a), node.extents(b));
  std::optional<BatchAxis> batch = a.batch ? a.batch : b.batch;
  if (batch) batch->axis += std::ssize(all) - (a.batch ? a : b).rank();
  a = aligned(node, a, all, batch), b = aligned(node, b, all, batch);
  const Extents extents = broadcast(a.extents(), b.extents());
  const bool commutes = kind == Combining::add || kind == Combining::multiply;
  if (commutes && (volume_of(a.extents()) < volume_of(b.extents()) || (b.scores && b.extents() == extents)))
    std::swap(a, b);
  for (const auto& [x, gate] : {std::pair(a, b), std::pair(b, a)}) {
    if (kind == Combining::multiply && is_gelus_gate(model, x, gate))
      return times(model.mapped(times(x, 1 / x.factor), layer_of_type("gelu")), 2 * x.factor * gate.factor);
  }

  Extents order = (volume_of(a.extents()) < volume_of(b.extents()) ? b : a).layout.order();
  const bool alike = a.layout == b.layout && a.is_whole() && b.is_whole();
  std::optional<std::array<Shape, 2>> shapes = shapes_for(a.extents(), b.extents(), order);
  if (!shapes) return combined(node, expanded(model, a, extents), expanded(model, b, extents), kind);
  auto& [first, second] = *shapes;
  const bool same = first == second, per_channel = !same && second == Shape{first.channels};
  if (first.size() == a.source.shape.size() &&
      (same || (per_channel && first.channels == a.source.shape.channels))) {
    first = a.source.shape;
    if (same) second = first;
  }
  Spec keys = layer_of_type(kind == Combining::add && same                         ? "add"
                            : kind == Combining::multiply && (same || per_channel) ? "multiply"
                                                                                   : "arithmetic");
  if (keys["type"].text == "arithmetic")
    keys["operator"] = Broadcast::kOperators.at(static_cast<std::size_t>(kind));
  const auto read = [&](const Signal& x, const Shape& shape) {
    return alike ? Output{model.settled(x).source.layer, shape} : model.arranged(x, order, shape);
  };
  Signal y = signal_of(model.add({keys, {read(a, first), read(b, second)}}), extents, order, batch);
  if (alike) y.layout = a.layout;
  if (kind == Combining::add && a.scores && !a.scores->normalised && a.extents() == extents) {
    Scores scores = a.scores->times(a.factor);
    scores.biases.push_back(expanded(model, b, extents));
    y.scores = std::make_shared<const Scores>(std::move(scores));
  }
  return y;
}

namespace {

Signal activated(const Node& node, const std::string& kind, std::optional<float> slope = {}) {
  Signal x = node.signal(0);
  Description::Entry* source = node.model.open_entry_of(x);
  const std::string type = source ? source->type() : "";
  const bool fits = type == "conv" || type == "dense" || type == "linear" ||
                    (kind == "relu" && (type == "batchnorm" || type == "add" || type == "mean"));
  Spec own = layer_of_type(kind);
  Spec& keys = fits ? source->keys : own;
  if (slope) keys["slope"] = *slope;
  if (!fits) return node.model.mapped(x, keys);
  keys["activation"] = kind;
  x.scores = nullptr;
  return x;
}

Known plain_activation(const Node& node) { return activated(node, lower_case(node.type())); }
Known function(const Node& node) {
  return node.model.mapped(node.signal(0), layer_of_type(lower_case(node.type())));
}
Known negate(const Node& node) { return times(node.signal(0), -1); }

Known leaky_relu(const Node& node) {
  const float slope = node.real("alpha", 0.01F);
  if (!(slope >= 0)) throw Error("'alpha' must be at least 0");
  return slope == 0 ? activated(node, "relu") : activated(node, "leaky_relu", slope);
}

/// ELU, or SELU, of which it is a case.
Known elu(const Node& node) {
  const bool scaled = node.type() == "Selu";
  const double usual = -kSeluFloor / kSeluScale, alpha = node.real("alpha", scaled ? usual : 1),
               gamma = node.real("gamma", scaled ? kSeluScale : 1);
  if (std::abs(alpha - usual) < 1e-6 && std::abs(gamma - kSeluScale) < 1e-6) return activated(node, "selu");
  const Signal y = node.model.mapped(node.signal(0), layer_of_type("elu"));
  if (alpha == 1) return times(y, gamma);
  Spec keys = layer_of_type("leaky_relu");
  keys["slope"] = alpha;
  return times(node.model.mapped(y, keys), gamma);
}

Known clip(const Node& node) {
  const float most = node.real("max", 2, kUnbounded),
              least = std::min(node.real("min", 1, -kUnbounded), most);
  return node.model.mapped(node.signal(0), rescaling({}, {}, least, most));
}

Known hard_sigmoid(const Node& node) {
  return node.model.mapped(node.signal(0),
                           rescaling({node.real("alpha", 0.2F)}, {node.real("beta", 0.5F)}, 0, 1));
}

Known hard_swish(const Node& node) {
  const Signal x = node.model.settled(node.signal(0));
  return combined(node, x, node.model.mapped(x, rescaling({1.0F / 6}, {0.5F}, 0, 1)), Combining::multiply);
}

/// Sum, Mean, Max and Min, of any number of inputs.
Known of_several(const Node& node) {
  const Combining kind = node.type() == "Max"   ? Combining::max
                         : node.type() == "Min" ? Combining::min
                                                : Combining::add;
  std::vector<Signal> inputs{node.signal(0)};
  for (Index i = 1; i < node.input_count(); ++i) inputs.push_back(node.signal(i));
  const Signal& first = inputs.front();
  const auto is_alike = [&](const Signal& x) {
    return x.extents() == first.extents() && x.batch == first.batch;
  };
  if (kind == Combining::add && inputs.size() > 1 && std::ranges::all_of(inputs, is_alike)) {
    const Extents order = first.layout.order();
    const Index size = volume_of(first.extents());
    Description::Entry entry{layer_of_type(node.type() == "Mean" ? "mean" : "add")};
    for (const Signal& x : inputs)
      entry.inputs.push_back(node.model.arranged(
          x, order, size == first.source.shape.size() ? first.source.shape : Shape{size}));
    return signal_of(node.model.add(std::move(entry)), first.extents(), order, first.batch);
  }
  Signal y = first;
  for (const Signal& x : std::span(inputs).subspan(1)) y = combined(node, y, x, kind);
  return times(y, node.type() == "Mean" ? 1.0 / inputs.size() : 1);
}

Known prelu(const Node& node) { return combined(node, node.signal(0), node.signal(1), Combining::prelu); }

/// They may be integers.
Signal exponents(const Node& node) {
  if (!node.is_constant(1) || node.constant(1).is_real) return node.signal(1);
  const StoredTensor tensor{node.extents(1), {node.integers(1).begin(), node.integers(1).end()}};
  return signal_of(node.model.add_tensor({node.proto.input(1), tensor}, false), tensor.extents, {}, {});
}

/// Small whole powers and square roots are products and a function, which take less time.
Known power(const Node& node) {
  const Signal x = node.model.settled(node.signal(0));
  const bool is_one_number =
      node.is_fixed(1) && node.constant(1).size() == 1 && std::ssize(node.extents(1)) <= x.rank();
  const double exponent = is_one_number ? static_cast<double>(node.constant(1).at(0)) : 0,
               size = std::abs(exponent);
  if (size != 0.5 && (size < 1 || size > 8 || size != std::floor(size)))
    return combined(node, x, exponents(node), Combining::power);
  Signal y = size == 0.5 ? node.model.mapped(x, layer_of_type("sqrt")) : x;
  for (int i = 1; i < size; ++i) y = combined(node, y, x, Combining::multiply);
  return exponent < 0 ? node.model.mapped(y, layer_of_type("reciprocal")) : y;
}

/// Whether a constant has one number for each channel of the layer that gives x, and broadcasts so.
bool lies_along_channels(const Constant& constant, const Signal& x) {
  const auto axes = x.layout.axes();
  const Index channels = x.source.shape.channels, rank = std::ssize(constant.extents);
  if (!axes || !x.is_whole() || rank > x.rank() || constant.size() != channels) return false;
  const Index axis =
      std::ranges::find(constant.extents, channels) - constant.extents.begin() + x.rank() - rank;
  return channels == 1 || (axis < x.rank() && (*axes)[axis] == Layout::Nest{{channels, 1}} &&
                           (!x.batch || x.batch->axis != axis));
}

/// Of a signal and a constant, if that fits into a factor, a bias or a rescaling.
std::optional<Signal> with_constant(const Node& node, Index other) {
  Signal x = node.signal(1 - other);
  const Constant& constant = node.reals(other);
  const bool per_channel = lies_along_channels(constant, x);
  Description::Entry* source = node.model.open_entry_of(x);
  if (node.type() == "Add" && per_channel && source && source->keys.find("bias") &&
      source->keys["bias"].text == "false" && source->weights.size() == 1 && source->type() != "lstm" &&
      (!constant.learned || !constant.saved_as.empty())) {
    source->keys["bias"] = true;
    source->weights.push_back(node.weights(other));
    source->weights.back().tensor.extents = {constant.size()};
    return x;
  }
  if (constant.learned || std::ssize(constant.extents) > x.rank() || (constant.size() != 1 && !per_channel) ||
      (other == 0 && node.type() == "Div"))
    return std::nullopt;
  if (constant.size() > 1 &&
      (x.scores || !std::ranges::all_of(constant.reals, [](float value) { return std::isfinite(value); })))
    return std::nullopt;
  if (constant.size() > 1) node.model.constants.insert(node.proto.input(other));
  std::vector<float> values = constant.reals;
  if (node.type() == "Add" || node.type() == "Sub") {
    const bool from_constant = node.type() == "Sub" && other == 0;
    for (float& value : values) value = node.type() == "Sub" && !from_constant ? -value : value;
    return rescaled(node.model, x, from_constant ? std::vector{-1.0F} : std::vector<float>{}, values);
  }
  if (values.size() == 1 && values.front() != 0)
    return times(x, node.type() == "Div" ? 1.0 / values.front() : values.front());
  for (float& value : values) value = node.type() == "Div" ? 1 / value : value;
  return rescaled(node.model, x, values, {});
}

Known arithmetic(const Node& node) {
  if (node.input_count() != 2) throw Error("it must have two inputs");
  for (const Index other : {1, 0}) {
    if (!node.is_constant(other) || node.is_fixed(1 - other)) continue;
    if (std::optional<Signal> y = with_constant(node, other)) return *y;
  }
  const Combining kind = node.type() == "Mul"   ? Combining::multiply
                         : node.type() == "Div" ? Combining::divide
                                                : Combining::add;
  Signal y = combined(node, node.signal(0), times(node.signal(1), node.type() == "Sub" ? -1 : 1), kind);
  if (const std::optional<Output> norm = as_response_norm(node.model, y.source)) y.source = *norm;
  return y;
}

/// PyTorch asks so whether a mask has hidden every key of some query. Here a mask is finite.
Known is_nan(const Node& node) {
  const Signal x = node.signal(0);
  if (!x.scores || !x.scores->normalised) throw Error("it may only follow an attention's softmax");
  return known({{}, false, {}, {0}});
}

/// Under a constant condition.
Known where(const Node& node) {
  const std::vector<Index>& condition = node.integers(0);
  const auto masked = [&](Index i) {
    StoredTensor mask{node.extents(0), {}};
    for (const Index holds : condition) mask.values.push_back((holds != 0) == (i == 1) ? 1 : 0);
    const Signal factor =
        signal_of(node.model.add_tensor({node.proto.input(0), mask}, false), mask.extents, {}, {});
    return combined(node, node.signal(i), factor, Combining::multiply);
  };
  const Index taken = std::ranges::count(condition, 0) == 0                       ? 1
                      : std::ranges::count(condition, 0) == std::ssize(condition) ? 2
                                                                                  : 0;
  if (taken > 0 &&
      broadcast(broadcast(node.extents(0), node.extents(1)), node.extents(2)) == node.extents(taken))
    return node.signal(taken);
  return combined(node, masked(1), masked(2), Combining::add);
}

/// It drops in training and only then, whatever `training_mode` says, and by the run's seed.
Known dropout(const Node& node) {
  const float rate = node.real("ratio", 1, 0.5F);
  if (rate == 0) return node.signal(0);
  Spec keys = layer_of_type("dropout");
  keys["rate"] = rate;
  if (node.proto.doc_string() == kWholeSamples) keys["per"] = "sample";
  return node.model.mapped(node.signal(0), keys);
}

/// An operation that says itself which node it is.
template <class Op>
Known as_described(const Node& node) {
  Spec keys = layer_of_type(std::string(Op::kName));
  for (const auto& [name, usual] : Op{}.onnx_attributes()) keys[name] = node.text(name, usual);
  return node.model.mapped(node.signal(0), keys);
}

}  // namespace

void add_arithmetic(Operators& all) {
  for (const char* type : {"Relu", "Sigmoid", "Tanh"}) all[type] = {only(plain_activation)};
  for (const char* type : Function::kNodes) all[type] = {only(function)};
  for (const char* type : {"Sum", "Mean", "Max", "Min"}) all[type] = {only(of_several)};
  for (const char* type : {"Add", "Sub", "Mul", "Div"}) all[type] = {only(arithmetic)};
  all["LeakyRelu"] = {only(leaky_relu), {"alpha"}};
  all["Elu"] = {only(elu), {"alpha"}};
  all["Selu"] = {only(elu), {"alpha", "gamma"}};
  all["Clip"] = {only(clip), {"max", "min"}};
  all["HardSigmoid"] = {only(hard_sigmoid), {"alpha", "beta"}};
  all["HardSwish"] = {only(hard_swish)};
  all["PRelu"] = {only(prelu)};
  all["Neg"] = {only(negate)};
  all["Pow"] = {only(power)};
  all["IsNaN"] = {only(is_nan)};
  all["Where"] = {only(where)};
  all["Dropout"] = {only(dropout), {"ratio", "seed"}};
  for_each_kind([&]<class Op>(const Op& op) {
    if constexpr (requires { Op::kOnnx; }) {
      Operator& import = all[Op::kOnnx] = {only(as_described<Op>)};
      for (const auto& attribute : op.onnx_attributes()) import.attributes.push_back(attribute.first);
    }
  });
}

}  // namespace pragmanet::onnx_io
