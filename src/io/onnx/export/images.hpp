#pragma once

#include "io/onnx/export/tensors.hpp"

namespace pragmanet::onnx_io {

/// The nodes of the layers that slide a window over an image, or change its size.
class ImageNodes : protected WrittenTensors {
 protected:
  using WrittenTensors::WrittenTensors;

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
    // Padding that no window reaches would get one by `ceil_mode`.
    for (const auto& [slide, extent] : {std::pair{&window.depth, op.input.depth},
                                        {&window.height, op.input.height},
                                        {&window.width, op.input.width}}) {
      const Index unused =
          (slide->before + extent + slide->after + slide->overhang - slide->span()) % slide->stride;
      if (apart) slide->after -= std::min(slide->after, unused);
    }
    const std::string x = apart ? padded(window, 0) : input_as(false);
    for (Slide* slide : {&window.depth, &window.height, &window.width}) {
      if (apart) slide->before = slide->after = 0;
    }
    if (window.is_dilated()) opset_ = std::max<Index>(opset_, 19);
    return {out_.node("AveragePool", {x}, pooling(window))};
  }

  Written write(const Pad& op) { return {padded(op.window, op.value)}; }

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
      opset_ = std::max<Index>(opset_, 19);
    return {out_.node("Resize", inputs, attributes)};
  }
};

}  // namespace pragmanet::onnx_io
