#include "io/onnx/import/idioms.hpp"

#include <cmath>

namespace pragmanet::onnx_io {
namespace {

/// A step on the way back through the layers. Once one doesn't fit, all further ones are lost too.
struct Trail {
  const Description& model;
  std::optional<Index> layer;

  const Description::Entry* entry() const { return layer ? model.entry_of({*layer}) : nullptr; }

  template <class Op>
  const Op* as() const {
    return entry() && !entry()->keys.find("activation") ? std::get_if<Op>(&entry()->operation) : nullptr;
  }

  /// To input i, if the layer is such a one.
  template <class Op, class Condition>
  Trail through(const Condition& holds, Index i = 0) const {
    return {model, as<Op>() && holds(*as<Op>()) ? std::optional(entry()->inputs[i].layer) : std::nullopt};
  }

  Trail through_rescale(double scale, double shift) const {
    const auto all = [](const std::vector<float>& values, double wanted) {
      return std::ranges::all_of(
          values, [=](float value) { return std::abs(value - wanted) <= 1e-6 * std::abs(wanted); });
    };
    return through<Rescale>([&](const Rescale& op) {
      return all(op.scale, scale) && all(op.shift, shift) && std::isinf(op.least) && std::isinf(op.most);
    });
  }

  Trail through_function(Function::Kind kind) const {
    return through<Function>([=](const Function& op) { return op.kind == kind; });
  }

  /// That of all pixels, for each channel.
  Trail through_mean(Index channels) const {
    return through<AveragePool>([=](const AveragePool& op) {
      return op.output() == Shape{channels} && op.window.shape(channels) == op.input &&
             op.window.padded(op.input) == op.input;
    });
  }

  bool reaches(const Trail& other) const { return layer && layer == other.layer; }
};

/// The epsilon, if these are the responses of x, which has this shape.
std::optional<float> epsilon_of(const Trail& responses, const Trail& x, const Shape& shape) {
  const auto divides = [&](const Broadcast& op) {
    return op.kind == Broadcast::Kind::divide && op.input == Shape{shape.channels} && op.second == Shape{};
  };
  const Trail lengths = responses.through<Broadcast>(divides),
              divisor = responses.through<Broadcast>(divides, 1);
  const float epsilon = divisor.as<Rescale>() ? divisor.as<Rescale>()->shift.front() : 0;
  const Trail squares = lengths.through_function(Function::Kind::sqrt)
                            .through_rescale(shape.pixels(), 0)
                            .through_mean(shape.channels);
  const auto whole = [](const Multiply& op) { return !op.per_channel; };
  const bool fits = epsilon > 0 && divisor.through_rescale(1, epsilon).through_mean(1).reaches(lengths) &&
                    squares.through<Multiply>(whole, 0).reaches(x) &&
                    squares.through<Multiply>(whole, 1).reaches(x);
  return fits ? std::optional(epsilon) : std::nullopt;
}

}  // namespace

bool is_gelus_gate(const Description& model, const Signal& x, const Signal& gate) {
  return x.layout == gate.layout && Trail{model, gate.source.layer}
                                        .through_rescale(1, 1)
                                        .through_function(Function::Kind::erf)
                                        .through_rescale(std::sqrt(0.5), 0)
                                        .reaches({model, x.source.layer});
}

/// x + (x responses weight + bias), where the two terms may come in either order.
std::optional<Output> as_response_norm(Description& model, const Output& sum) {
  const auto adds_two = [](const Join& op) { return op.count == 2 && !op.mean; };
  for (const Index first : {0, 1}) {
    const Trail end{model, sum.layer}, x = end.through<Join>(adds_two, first),
                                       shifted = end.through<Join>(adds_two, 1 - first);
    if (!shifted.as<Broadcast>()) continue;
    const Shape shape = shifted.as<Broadcast>()->input, channels{shape.channels};
    const auto adds = [&](const Broadcast& op) {
      return op.kind == Broadcast::Kind::add && op.second == channels;
    };
    const auto scales = [&](const Multiply& op) {
      return op.per_channel && op.input.channels == shape.channels;
    };
    const auto is_list = [&](const Trail& tensor) {
      return tensor.as<FreeTensor>() && tensor.as<FreeTensor>()->trained &&
             tensor.as<FreeTensor>()->extents == Extents{shape.channels};
    };
    const Trail gain = shifted.through<Broadcast>(adds), bias = shifted.through<Broadcast>(adds, 1),
                scaled = gain.through<Multiply>(scales), weight = gain.through<Multiply>(scales, 1);
    const std::optional<float> epsilon = epsilon_of(scaled.through<Multiply>(scales, 1), x, shape);
    if (!epsilon || !scaled.through<Multiply>(scales).reaches(x) || !is_list(weight) || !is_list(bias))
      continue;
    Spec keys = layer_of_type("grn");
    keys["epsilon"] = *epsilon;
    return model.add({keys,
                      {scaled.entry()->inputs.front()},
                      {weight.entry()->weights.front(), bias.entry()->weights.front()}});
  }
  return std::nullopt;
}

}  // namespace pragmanet::onnx_io
