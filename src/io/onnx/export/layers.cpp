// The walk over a graph, and the nodes of the layers that images.hpp and sequences.hpp leave.
#include "io/onnx/export/layers.hpp"

#include "io/onnx/export/sequences.hpp"

namespace pragmanet::onnx_io {
namespace {

class Exporter : SequenceNodes {
 public:
  Exporter(const TrainedModel& trained, onnx::GraphProto& proto) : SequenceNodes(trained, proto) {}

  /// Returns the opset.
  Index run() {
    const bool tokens = graph_.vocabulary() > 0,
               flat = tokens || (graph_.dimensions() == 1 && graph_.input().pixels() == 1);
    const std::string input = out_.input("input", tokens, outer_extents(graph_.input(), flat));
    written_[Graph::kInput] = {with_channels_moved({input, flat}, false), flat};
    for (const Layer& layer : graph_.layers()) {
      layer_ = &layer;
      out_.begin(layer.name);
      dimensions_ = graph_.dimensions();
      for (const TensorSpec& input : inputs_of(layer.operation))
        dimensions_ = std::max(dimensions_, dimensions_of(input.shape));
      written_[layer.outputs.front()] =
          std::visit([&](const auto& op) { return write(op); }, layer.operation);
      dimensions_of_[layer.outputs.front()] = dimensions_;
    }
    const Written& result = written_[graph_.predictions()];
    out_.output(with_channels_moved(result, true),
                graph_.task() == Task::classification || graph_.task() == Task::tagging ? "logits" : "output",
                outer_extents(graph_.output(), result.flat));
    return opset_;
  }

 private:
  using SequenceNodes::write;

  Written write(const Dense& op) {
    return {
        activated(out_.node("Gemm", with_parameters(input_as(true)), {{"transB", Index{1}}}), op.activation),
        true};
  }

  Written write(const Activate& op) {
    const auto [x, flat] = elements();
    return {activated(x, op.activation), flat};
  }

  Written write(const Swish& op) {
    const auto [x, flat] = elements();
    const std::string gate =
        op.hard ? out_.node("HardSigmoid", {x}, {{"alpha", 1.0F / 6}}) : out_.node("Sigmoid", {x});
    return {out_.node("Mul", {x, gate}), flat};
  }

  Written write(const Rescale& op) {
    const Written x = only_input();
    std::string y = x.name;
    const Extents channels = extents({op.input.channels}, x.flat);
    const auto apply = [&](const char* type, const std::vector<float>& values, float neutral) {
      if (std::ranges::count(values, neutral) == std::ssize(values)) return;
      const bool alike = std::ranges::count(values, values.front()) == std::ssize(values);
      y = out_.node(type, {y, alike ? out_.real(values.front()) : out_.reals({channels, values})});
    };
    apply("Mul", op.scale, 1);
    apply("Add", op.shift, 0);
    if (op.least != -Rescale::kUnbounded || op.most != Rescale::kUnbounded)
      y = out_.node("Clip", {y, out_.real(op.least), out_.real(op.most)});
    return {y, x.flat};
  }

  /// ONNX Runtime has it only for images.
  Written write(const Lrn& op) {
    const bool image = dimensions_ == 2;
    const std::string y = out_.node(
        "LRN",
        {image ? input_as(false) : reshape(input_as(false), {op.input.channels, op.input.pixels(), 1})},
        {{"size", op.size}, {"alpha", op.alpha}, {"beta", op.beta}, {"bias", op.k}});
    return {image ? y : reshape(y, extents(op.input, false))};
  }

  Written write(const Dropout& op) {
    const auto [x, flat] = elements();
    const std::string y = out_.node("Dropout", {x, out_.real(op.rate)});
    if (op.per_sample) out_.remark(kWholeSamples);
    return {y, flat};
  }

  Written write(const BatchNorm& op) {
    const auto [x, flat] = only_input();
    const Attributes attributes{{"epsilon", op.epsilon}, {"momentum", 1 - op.momentum}};
    return {activated(out_.node("BatchNormalization", with_parameters(x), attributes), op.relu), flat};
  }

  Written write(const Join& op) {
    const auto [names, flat] = all_inputs();
    return {activated(out_.node(op.mean ? "Mean" : op.count == 2 ? "Add" : "Sum", names), op.relu), flat};
  }

  Written write(const Multiply&) {
    const auto [names, flat] = all_inputs();
    return {out_.node("Mul", names), flat};
  }

  Written write(const Concat&) {
    const auto [names, flat] = all_inputs();
    return {out_.node("Concat", names, {{"axis", Index{1}}}), flat};
  }

  Written write(const FreeTensor& op) {
    const std::string row = out_.node("Reshape", {with_parameters("").back(), out_.integers({1, op.size()})});
    return {out_.node("Expand", {row, with_batch({op.size()})}), true};
  }

  /// Loops whose strides divide each other are axes of the input, which are cut and transposed. Others are a
  /// list.
  Written write(const View& op) {
    Extents order(op.sizes.size()), axes, starts, ends, turn(order.size() + 1);
    std::iota(order.begin(), order.end(), 0);
    std::ranges::sort(order, std::greater{}, [&](Index loop) { return std::pair(op.strides[loop], -loop); });
    Index outer = op.input.size(), rest = op.offset;
    bool nests = true;
    for (const Index loop : order) {
      const Index stride = op.strides[loop];
      nests = nests && stride >= 0 && (stride == 0 || outer % stride == 0);
      if (!nests) break;
      axes.push_back(stride == 0 ? 1 : outer / stride);
      starts.push_back(stride == 0 ? 0 : rest / stride);
      ends.push_back(stride == 0 ? 1
                                 : starts.back() + (op.is_picked(loop) ? std::ranges::max(op.picks) + 1
                                                                       : op.sizes[loop]));
      nests = ends.back() <= axes.back();
      turn[loop + 1] = std::ssize(axes);
      if (stride != 0) outer = stride, rest %= stride;
    }
    if (!nests) {
      const Blend blend = op.blend();
      return flattened(out_.node("Gather",
                                 {in_memory({blend.source_runs, blend.run}),
                                  out_.integers({blend.places.begin(), blend.places.end()})},
                                 {{"axis", Index{1}}}));
    }
    axes.push_back(outer), starts.push_back(rest), ends.push_back(rest + 1), turn.push_back(std::ssize(axes));
    Extents numbers(axes.size()), repeats(turn.size(), 1);
    std::iota(numbers.begin(), numbers.end(), 1);
    std::string y = out_.node(
        "Slice", {in_memory(axes), out_.integers(starts), out_.integers(ends), out_.integers(numbers)});
    y = out_.node("Transpose", {y}, {{"perm", turn}});
    const bool picks = !op.picks.empty() && op.strides[op.picked] != 0;
    if (picks) y = out_.node("Gather", {y, out_.integers(op.picks)}, {{"axis", op.picked + 1}});
    std::ranges::copy(op.sizes, repeats.begin() + 1);
    return flattened(std::ranges::count(op.strides, 0) > 0 ? out_.node("Expand", {y, out_.integers(repeats)})
                                                           : y);
  }

  Written write(const Broadcast& op) {
    constexpr std::array kNodes{"Add", "Sub", "Mul", "Div", "Max", "Min", "PRelu", "Pow"};
    const auto operand = [&](Index i) { return in_memory(extents_of(read_shape(i), dimensions_, true), i); };
    return flattened(out_.node(kNodes.at(static_cast<std::size_t>(op.kind)), {operand(0), operand(1)}));
  }

  Written write(const Function& op) {
    const auto [x, flat] = elements();
    if (op.kind == Function::Kind::mish) opset_ = std::max<Index>(opset_, 18);
    return {out_.node(Function::kNodes.at(static_cast<std::size_t>(op.kind)), {x}), flat};
  }

  Written write(const ChannelSoftmax& op) {
    return flattened(out_.node(op.logarithm ? "LogSoftmax" : "Softmax",
                               {in_memory({op.input.pixels(), op.input.channels})}));
  }

  Written write(const GroupNorm& op) {
    const auto all = [&](Index count, float value) {
      return out_.reals({{count}, std::vector(count, value)});
    };
    const Index C = op.input.channels;
    std::vector<std::string> names =
        with_parameters(op.per_pixel ? in_memory({op.input.pixels(), C}) : input_as(false));
    if (!op.weight) names.push_back(all(C, 1));
    if (!op.bias) names.push_back(all(C, 0));
    opset_ = std::max<Index>(opset_, op.per_pixel ? 17 : 21);
    if (op.per_pixel) return flattened(out_.node("LayerNormalization", names, {{"epsilon", op.epsilon}}));
    return {out_.node("GroupNormalization", names, {{"epsilon", op.epsilon}, {"num_groups", op.groups}})};
  }

  /// Only ReduceSum takes its axes in the same way in every opset that we write.
  Written write(const ResponseNorm& op) {
    const std::vector<std::string> names = with_parameters(in_memory({op.input.pixels(), op.input.channels}));
    const std::string &x = names[0],
                      lengths = out_.node(
                          "Sqrt", {out_.node("ReduceSum", {out_.node("Mul", {x, x}), out_.integers({1})})}),
                      mean = out_.node("Div", {out_.node("ReduceSum", {lengths, out_.integers({2})}),
                                               out_.real(op.input.channels)}),
                      responses =
                          out_.node("Div", {lengths, out_.node("Add", {mean, out_.real(op.epsilon)})}),
                      gain = out_.node("Mul", {out_.node("Mul", {x, responses}), names[1]});
    return flattened(out_.node("Add", {x, out_.node("Add", {gain, names[2]})}));
  }

  /// An operation that says itself which node it is.
  template <class Op>
  Written write(const Op& op) {
    opset_ = std::max(opset_, Op::kOnnxOpset);
    Attributes attributes;
    for (const auto& [name, value] : op.onnx_attributes()) attributes[name] = value;
    const auto [x, flat] = elements();
    return {out_.node(Op::kOnnx, {x}, attributes), flat};
  }

  Written write(const SoftmaxLoss&) { return {input_as(true), true}; }
  Written write(const CrossEntropy&) { return {input_as(true), true}; }
  Written write(const SegmentationLoss&) { return only_input(); }
  Written write(const DistanceLoss&) { return only_input(); }
};

}  // namespace

Index write_layers(const TrainedModel& trained, onnx::GraphProto& graph) {
  return Exporter(trained, graph).run();
}

}  // namespace pragmanet::onnx_io
