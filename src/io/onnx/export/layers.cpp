// The nodes of each operation.
#include "io/onnx/export/layers.hpp"

#include "io/onnx/export/tensors.hpp"

namespace pragmanet::onnx_io {
namespace {

class Exporter : WrittenTensors {
 public:
  Exporter(const TrainedModel& trained, onnx::GraphProto& proto) : WrittenTensors(trained, proto) {}

  void run() {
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
  }

  Index opset = 13;  ///< Or later, if a node needs that.

 private:
  using Kind = Activation::Kind;

  /// Of each spatial axis, outermost first.
  template <class Get>
  Extents per_axis(const Window& window, const Get& get) const {
    const Extents all{std::invoke(get, window.depth), std::invoke(get, window.height),
                      std::invoke(get, window.width)};
    return {all.end() - dimensions_, all.end()};
  }

  /// An overhang is written as padding, on which all runtimes agree.
  Attributes attributes_of(const Window& window) const {
    Extents pads = per_axis(window, &Slide::before);
    std::ranges::copy(per_axis(window, [](const Slide& slide) { return slide.after + slide.overhang; }),
                      std::back_inserter(pads));
    Attributes attributes{{"kernel_shape", per_axis(window, &Slide::size)},
                          {"strides", per_axis(window, &Slide::stride)},
                          {"pads", pads}};
    if (window.is_dilated()) attributes["dilations"] = per_axis(window, &Slide::dilation);
    return attributes;
  }

  /// With gaps, an overhang can pass the window's size, which ONNX Runtime allows no padding to.
  Attributes pooling(const Window& window) const {
    Window plain = window;
    for (Slide* slide : {&plain.depth, &plain.height, &plain.width}) slide->overhang = 0;
    if (!window.is_dilated() || plain == window) return attributes_of(window);
    Attributes attributes = attributes_of(plain);
    attributes["ceil_mode"] = Index{1};
    return attributes;
  }

  std::string padded(const Window& window, float value) {
    Extents pads;
    for (const auto side : {&Slide::before, &Slide::after}) {
      pads.resize(pads.size() + 2);
      std::ranges::copy(per_axis(window, side), std::back_inserter(pads));
    }
    return out_.node("Pad", {input_as(false), out_.integers(pads), out_.real(value)});
  }

  std::string activated(const std::string& x, Activation activation) {
    switch (activation.kind) {
      case Kind::none: return x;
      case Kind::relu: return out_.node("Relu", {x});
      case Kind::leaky_relu: return out_.node("LeakyRelu", {x}, {{"alpha", activation.scale}});
      case Kind::sigmoid: return out_.node("Sigmoid", {x});
      case Kind::selu: return out_.node("Selu", {x});
      case Kind::tanh: break;
    }
    const std::string y = out_.node("Tanh", {x});
    return activation.scale == 1 ? y : out_.node("Mul", {y, out_.real(activation.scale)});
  }
  std::string activated(const std::string& x, bool relu) {
    return activated(x, relu ? Activation::relu : Activation::none);
  }

  Written write(const Conv& op) {
    if (op.is_linear) {
      const std::vector<std::string> names =
          with_parameters(in_memory({op.input.pixels(), op.input.channels}));
      const std::string y = out_.node("MatMul", {names[0], out_.node("Transpose", {names[1]})});
      return flattened(activated(op.bias ? out_.node("Add", {y, names[2]}) : y, op.activation));
    }
    Attributes attributes = attributes_of(op.window);
    attributes["group"] = op.groups;
    return {activated(out_.node("Conv", with_parameters(input_as(false)), attributes), op.activation)};
  }

  Written write(const MaxPool& op) { return {out_.node("MaxPool", {input_as(false)}, pooling(op.window))}; }

  /// Padding that counts can't share `pads` with an overhang, which doesn't.
  Written write(const AveragePool& op) {
    Window window = op.window;
    const bool apart = op.counts_padding && window.padded(op.input) != op.input;
    const std::string x = apart ? padded(window, 0) : input_as(false);
    for (Slide* slide : {&window.depth, &window.height, &window.width}) {
      if (apart) slide->before = slide->after = 0;
    }
    if (window.is_dilated()) opset = std::max<Index>(opset, 19);
    return {out_.node("AveragePool", {x}, apart ? attributes_of(window) : pooling(window))};
  }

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

  Written write(const Pad& op) { return {padded(op.window, op.value)}; }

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

  Written write(const Embedding&) {
    const std::string rows = out_.node("Gather", {with_parameters("").back(), input().name});
    return flattened(rows);
  }

  /// Parameter i with its equal blocks in another order, as the one direction of an LSTM.
  StoredTensor reordered(Index i, const std::vector<Index>& order) const {
    StoredTensor result{stored(i).extents};
    result.extents.insert(result.extents.begin(), 1);
    const Index block = std::ssize(stored(i).values) / std::ssize(order);
    for (const Index which : order)
      std::copy_n(&stored(i).values[which * block], block, std::back_inserter(result.values));
    return result;
  }

  /// Of each sequence of tokens: one more than the place of its last that isn't 0, but at least 1.
  std::string lengths(Index length) {
    const auto node = [&](const char* type, const std::vector<std::string>& inputs,
                          const Attributes& attributes = {}) {
      std::string y = out_.node(type, inputs, attributes);
      out_.remark(kUnpadded);
      return y;
    };
    Extents places(length);
    std::iota(places.begin(), places.end(), 1);
    const std::string one = out_.integers({1}), is_word = node("GreaterOrEqual", {input(1).name, one}),
                      last = node(
                          "ArgMax",
                          {node("Cast", {node("Where", {is_word, out_.integers(places), out_.integers({0})})},
                                {{"to", Index{onnx::TensorProto::INT32}}})},
                          {{"axis", Index{1}}, {"keepdims", Index{0}}});
    return node("Cast", {node("Add", {last, one})}, {{"to", Index{onnx::TensorProto::INT32}}});
  }

  /// ONNX's gates lie in the order input, output, forget, cell, and it has a second bias.
  Written write(const Lstm& op) {
    const std::vector<Index> gates{0, 3, 1, 2};
    StoredTensor bias = reordered(2, gates);
    bias.values.resize(bias.extents.back() *= 2);
    const auto with_shape = [&](const std::string& from, const Extents& all) {
      return out_.node("Reshape", {from, out_.integers(all)});
    };
    std::string x = in_memory({op.input.pixels(), op.input.channels});
    if (op.rows() > 1) x = with_shape(x, {-1, op.input.width, op.input.channels});
    x = out_.node("Transpose", {x}, {{"perm", Extents{1, 0, 2}}});
    const auto saved = [&](Index i, const StoredTensor& tensor) {
      return out_.named(layer_->parameters[i].name, tensor);
    };
    std::vector<std::string> inputs{x, saved(0, reordered(0, gates)), saved(1, reordered(1, gates)),
                                    saved(2, bias)};
    if (op.peepholes || op.skips_padding) inputs.push_back(op.skips_padding ? lengths(op.input.width) : "");
    if (op.peepholes) inputs.insert(inputs.end(), {"", "", saved(3, reordered(3, {0, 2, 1}))});
    const std::string y = out_.node("LSTM", inputs, {{"hidden_size", op.hidden}},
                                    op.gives_cell  ? 2
                                    : op.last_only ? 1
                                                   : 0);
    if (op.skips_padding) out_.remark(kUnpadded);
    const Extents batch_first = op.last_only ? Extents{1, 0, 2} : Extents{2, 0, 1, 3};
    return {with_shape(out_.node("Transpose", {y}, {{"perm", batch_first}}), {-1, op.output().size()}), true};
  }

  Written write(const TransposedConv& op) {
    const Conv& conv = op.reversed;
    Attributes attributes = attributes_of(conv.window);
    const Extents padded = extents(conv.window.padded(conv.input), false),
                  spans = per_axis(conv.window, &Slide::span);
    Extents extra = per_axis(conv.window, &Slide::stride);
    for (std::size_t axis = 0; axis < extra.size(); ++axis)
      extra[axis] = (padded[axis + 1] - spans[axis]) % extra[axis];
    attributes.insert({{"group", conv.groups}, {"output_padding", extra}});
    return {out_.node("ConvTranspose", with_parameters(input_as(false)), attributes)};
  }

  static Attributes attributes_of(const Interpolation& how) {
    const auto method = static_cast<std::size_t>(how.method), align = static_cast<std::size_t>(how.align);
    Attributes attributes{{"coordinate_transformation_mode", Interpolation::kOnnxAligns.at(align)}};
    if (how.is_nearest()) {
      attributes.insert({{"mode", "nearest"}, {"nearest_mode", Interpolation::kOnnxRoundings.at(method)}});
    } else if (how.method == Resize::Method::cubic) {
      attributes.insert({{"mode", "cubic"}, {"cubic_coeff_a", how.slope}});
    } else {
      attributes["mode"] = "linear";
    }
    if (how.antialias) attributes["antialias"] = Index{1};
    // A narrow triangle gives the same either way, and ONNX Runtime refuses the choice for it.
    if (!how.repeats_edge && (how.antialias || how.method == Resize::Method::cubic))
      attributes["exclude_outside"] = Index{1};
    return attributes;
  }

  Written write(const Resize& op) {
    const Interpolation& how = op.interpolation;
    const std::span axes = std::span(op.axes).last(graph_.dimensions());
    const auto append = [&](double ResizedAxis::* number, float others, StoredTensor list = {}) {
      if (!op.keeps_aspect) list.values.resize(list.values.size() + dimensions_ + 2 - axes.size(), others);
      for (const ResizedAxis& axis : axes) list.values.push_back(static_cast<float>(axis.*number));
      return StoredTensor{{std::ssize(list.values)}, list.values};
    };
    Attributes attributes = attributes_of(how);
    std::vector<std::string> inputs{input_as(false), "", ""};
    if (how.align == Resize::Align::region)
      inputs[1] = out_.reals(append(&ResizedAxis::last, 1, append(&ResizedAxis::first, 0)));
    if (op.keeps_aspect) {
      Extents bounds, numbers(axes.size());
      for (const ResizedAxis& axis : axes)
        bounds.push_back(static_cast<Index>(std::ceil(axis.from * axis.factor - 1e-9)));
      std::iota(numbers.begin(), numbers.end(), dimensions_ + 2 - graph_.dimensions());
      inputs.push_back(out_.integers(bounds));
      attributes.insert({{"keep_aspect_ratio_policy", "not_larger"}, {"axes", numbers}});
    } else if (axes.back().factor > 0) {
      inputs[2] = out_.reals(append(&ResizedAxis::factor, 1));
    } else {
      inputs.push_back(with_batch(extents(op.output(), false)));
    }
    if (how.antialias || op.keeps_aspect || how.align == Resize::Align::middle)
      opset = std::max<Index>(opset, 19);
    return {out_.node("Resize", inputs, attributes)};
  }

  /// A list of extents, with the batch's in front.
  std::string with_batch(const Extents& sample) {
    const std::string batch =
        out_.node("Gather", {out_.node("Shape", {written_[Graph::kInput].name}), out_.integers({0})});
    return out_.node("Concat", {batch, out_.integers(sample)}, {{"axis", Index{0}}});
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
    if (op.kind == Function::Kind::mish) opset = std::max<Index>(opset, 18);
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
    opset = std::max<Index>(opset, op.per_pixel ? 17 : 21);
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

  Written write(const MatMul& op) {
    const auto operand = [&](Index i) {
      return in_memory({op.matrices(), read_shape(i).width, read_shape(i).channels}, i);
    };
    return flattened(out_.node("MatMul", {operand(0), operand(1)}));
  }

  Written write(const Attention& op) {
    const Index rows = op.rows(), L = op.input.width;
    const auto heads_of = [&](Index i, const Extents& order) {
      const Index from = op.packed ? 0 : i;
      std::string x = in_memory({rows, read_shape(from).width, op.heads * (op.packed ? 3 : 1),
                                 (i == 2 ? op.value_channels : op.channels()) / op.heads},
                                from);
      if (op.packed)
        x = out_.node("Slice", {x, out_.integers({i * op.heads}), out_.integers({(i + 1) * op.heads}),
                                out_.integers({3})});
      return out_.node("Transpose", {x}, {{"perm", order}});
    };
    const Extents by_head{0, 1, 3, 2, 4};
    std::string scores = out_.node(
        "Mul",
        {out_.node("MatMul", {heads_of(0, by_head), heads_of(1, {0, 1, 3, 4, 2})}), out_.real(op.scale)});
    if (op.period > 0) {
      const std::string bias = in_memory({1, op.period, L, op.keys}, std::ssize(layer_->inputs) - 1);
      scores = reshape(out_.node("Add", {reshape(scores, {-1, op.period, L, op.keys}), bias}),
                       {rows, op.heads, L, op.keys});
    }
    const std::string y = out_.node("MatMul", {out_.node("Softmax", {scores}), heads_of(2, by_head)});
    return flattened(out_.node("Transpose", {y}, {{"perm", by_head}}));
  }

  /// An operation that says itself which node it is.
  template <class Op>
  Written write(const Op& op) {
    opset = std::max(opset, Op::kOnnxOpset);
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
  Exporter exporter(trained, graph);
  exporter.run();
  return exporter.opset;
}

}  // namespace pragmanet::onnx_io
