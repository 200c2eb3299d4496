#include "io/onnx/import/description.hpp"

#include <cmath>
#include <map>
#include <utility>

#include <algorithm>
#include "io/onnx/import/constant.hpp"
#include "io/weights/weights_file.hpp"
#include "ops/layer_reader.hpp"

namespace pragmanet::onnx_io {
namespace {

/// That of PyTorch's module, if the weights' name tells it.
std::string module_name(const Description::Entry& entry) {
  std::string name = entry.weights.empty() ? "" : entry.weights.front().name;
  const std::string suffix = entry.type() == "lstm"      ? ".weight_ih"
                             : name.ends_with("_weight") ? "_weight"
                                                         : ".weight";
  if (!name.ends_with(suffix) && entry.type() != "parameter") return "";
  if (name.ends_with(suffix)) name.resize(name.size() - suffix.size());
  return name.size() < 190 && printable(name) == name ? name : "";
}

/// PyTorch's two exporters, and TensorFlow's, each leave a mark on the names of what they fold.
bool has_folded_batch_norm(const std::string& name) {
  return name.starts_with("onnx::Conv_") || name.ends_with(".weight_bias") || name.ends_with("_fused_bn");
}

}  // namespace

Signal signal_of(const Output& output, const Extents& extents, const Extents& order,
                 std::optional<BatchAxis> batch) {
  return {output, Layout::dense(extents, order), batch};
}

Extents sides_of(const Shape& shape) {
  return extents_of(shape, shape.depth > 1 ? 3 : shape.height > 1 ? 2 : shape.width > 1 ? 1 : 0);
}

Spec view_of(const Layout::Nest& nest, Index offset, const Shape& shape) {
  Spec keys = layer_of_type("view");
  keys["shape"] = sides_of(shape);
  for (const auto& [size, stride] : nest.empty() ? Layout::Nest{{1, 1}} : nest)
    keys["sizes"].push_back(size), keys["strides"].push_back(stride);
  if (offset != 0) keys["offset"] = offset;
  return keys;
}

Output Description::add(Entry entry) {
  if (std::ssize(entries_) == limits::kLayers) throw Error("the limit is {} layers", limits::kLayers);

  bool follows_data = false;
  LayerReader reader{{entry.keys, "a layer"}, {}, dimensions_, 0, std::nullopt, follows_data};
  for (const Output& input : entry.inputs) reader.inputs.push_back({"its input", input.shape});
  entry.operation = reader.read();
  const std::vector<ParameterSpec> specs = parameters_of(entry.operation);
  for (std::size_t i = 0; i < specs.size(); ++i) {
    const auto& [name, tensor] = entry.weights[i];
    if (const Extents needed = pytorch_extents(specs[i], dimensions_); tensor.extents != needed)
      throw Error("'{}' has the shape {}, but its input needs {}", name, text_of(tensor.extents),
                  text_of(needed));
  }
  entries_.push_back(std::move(entry));
  return {std::ssize(entries_) - 1, own_shape(std::ssize(entries_) - 1)};
}

Output Description::add_tensor(Weights weights, bool trained) {
  constexpr float kAsGoodAsInfinity = 1e30F;  // For masks.
  for (float& value : weights.tensor.values) {
    if (std::isinf(value)) value = std::copysign(kAsGoodAsInfinity, value);
  }
  Spec keys = layer_of_type(trained ? "parameter" : "constant");
  if (!weights.tensor.extents.empty()) keys["shape"] = weights.tensor.extents;
  return add({keys, {{Output::kInput, input_}}, {std::move(weights)}});
}

Shape Description::own_shape(Index layer) const {
  return layer == Output::kInput ? input_ : outputs_of(entries_[layer].operation).front().shape;
}

const Description::Entry* Description::entry_of(const Output& output) const {
  return output.layer == Output::kInput ? nullptr : &entries_[output.layer];
}

Description::Entry* Description::open_entry_of(const Signal& signal) {
  if (signal.source.layer == Output::kInput || !signal.sole || signal.factor != 1 || !signal.is_whole())
    return nullptr;
  Entry& entry = entries_[signal.source.layer];
  return entry.keys.find("activation") ? nullptr : &entry;
}

Output Description::arranged(Signal signal, const Extents& order, const Shape& shape) {
  if (!std::ranges::is_sorted(order)) {
    signal = separable(signal);
    signal.layout = Layout::of_axes(permuted(signal.layout.axes().value(), order), signal.layout.offset);
  }
  Output output = signal.make_source ? signal.make_source() : signal.source;
  if (!signal.is_whole() || signal.layout.nest.size() > 1)
    output = add({view_of(signal.layout.nest, signal.layout.offset, shape), {output}});
  if (static_cast<float>(signal.factor) != 1) {
    Spec keys = layer_of_type("rescale");
    keys["scale"] = static_cast<float>(signal.factor);
    output = add({keys, {output}});
  }
  return {output.layer, shape};
}

Signal Description::settled(const Signal& signal) {
  if (signal.is_whole()) {
    Signal memory = signal;
    memory.layout = Layout::dense({signal.source.shape.size()});
    return {arranged(memory, {}, signal.source.shape), signal.layout, signal.batch, 1,
            signal.sole || signal.factor != 1};
  }
  const Extents order = signal.layout.order();
  const Index size = volume_of(signal.extents()),
              channels = order.empty() ? 1 : signal.extents()[order.back()];
  const Shape& before = signal.source.shape;
  const Shape shape = size / channels == before.pixels() ? before.with_channels(channels)
                                                         : Shape{channels, 1, size / channels};
  return signal_of(arranged(signal, order, shape), signal.extents(), order, signal.batch);
}

Signal Description::separable(const Signal& signal, std::optional<Index> plain) {
  const auto axes = signal.layout.axes();
  if (axes && (!plain || (*axes)[*plain].size() <= 1)) return signal;
  const Extents order = signal.layout.order();
  const Index channels = signal.extents()[order.back()];
  return signal_of(arranged(signal, order, {channels, 1, volume_of(signal.extents()) / channels}),
                   signal.extents(), order, signal.batch);
}

Signal Description::mapped(const Signal& signal, Spec keys) {
  const Signal x = settled(signal);
  return {add({std::move(keys), {x.source}}), x.layout, x.batch};
}

Spec Description::layers(const Output& output, TensorFile& file) {
  std::set<Index> needed{output.layer};
  for (Index i = output.layer; i >= 0; --i) {
    if (!needed.contains(i)) continue;
    for (const Output& input : entries_[i].inputs) needed.insert(input.layer);
  }
  needed.erase(Output::kInput);

  std::map<Index, std::string> names{{Output::kInput, "input"}};
  std::map<std::string, Index> counts;
  std::map<std::string, std::string> owners;
  std::set<std::string> layer_names{"input", "loss"}, tensor_names;
  Spec list;
  const auto name_for = [&](const Output& input) {
    if (input.shape == own_shape(input.layer)) return names.at(input.layer);
    Spec keys = layer_of_type("reshape");
    keys["name"] = claim_name(fmt::format("reshape{}", ++counts["reshape"]), layer_names);
    keys["from"] = names.at(input.layer);
    keys["shape"] = sides_of(input.shape);
    list.push_back(keys);
    return keys["name"].text;
  };
  for (const Index i : needed) {
    Entry& entry = entries_[i];
    const std::string module = module_name(entry),
                      numbered = fmt::format("{}{}", entry.type(), ++counts[entry.type()]);
    entry.keys["name"] = names[i] = claim_name(module.empty() ? numbered : module, layer_names);
    for (const Output& input : entry.inputs) entry.keys["from"].push_back(name_for(input));
    for (auto& [name, tensor] : entry.weights) {
      const std::string own = claim_name(name, tensor_names);
      // Exporters also merge tensors that are merely equal, such as fresh biases.
      const bool varies =
          std::ranges::adjacent_find(tensor.values, std::not_equal_to{}) != tensor.values.end();
      owners.emplace(name, names[i]);
      for (const std::string& layer : {owners[name], names[i]}) {
        if (own != name && varies && std::ranges::count(tied, layer) == 0) tied.push_back(layer);
      }
      if (has_folded_batch_norm(name)) folded.push_back(names[i]);
      if (computed.contains(name) && (derived.empty() || derived.back() != names[i]))
        derived.push_back(names[i]);
      entry.keys["tensors"].push_back(own);
      file.tensors[own] = std::move(tensor);
    }
    list.push_back(entry.keys);
  }
  name_for(output);
  return list;
}

}  // namespace pragmanet::onnx_io
