#include "io/onnx/import/description.hpp"

#include <map>
#include <utility>

#include <algorithm>
#include "io/onnx/import/constant.hpp"
#include "io/weights/weights_file.hpp"
#include "ops/layer_reader.hpp"

namespace pragmanet::onnx_io {
namespace {

/// That of PyTorch's module, if the weights' name tells it.
std::string module_name(const std::vector<Weights>& weights) {
  constexpr std::string_view kSuffix = ".weight";
  if (weights.empty() || !weights.front().name.ends_with(kSuffix)) return "";
  const std::string name = weights.front().name.substr(0, weights.front().name.size() - kSuffix.size());
  return name.size() < 190 && printable(name) == name ? name : "";
}

/// PyTorch's two exporters, and TensorFlow's, each leave a mark on the names of what they fold.
bool has_folded_batch_norm(const std::string& name) {
  return name.starts_with("onnx::Conv_") || name.ends_with(".weight_bias") || name.ends_with("_fused_bn");
}

}  // namespace

Signal Description::add(Entry entry) {
  if (std::ssize(entries_) == limits::kLayers) throw Error("the limit is {} layers", limits::kLayers);

  bool follows_data = false;
  LayerReader reader{{entry.keys, "a layer"}, {}, dimensions_, 0, std::nullopt, follows_data};
  for (const Signal& input : entry.inputs) reader.inputs.push_back({text_of(input.extents), input.shape});
  const Operation operation = reader.read();
  const std::vector<ParameterSpec> specs = parameters_of(operation);
  for (std::size_t i = 0; i < specs.size(); ++i) {
    const auto& [name, tensor] = entry.weights[i];
    if (const Extents needed = pytorch_extents(specs[i], dimensions_); tensor.extents != needed)
      throw Error("'{}' has the shape {}, but its input needs {}", name, text_of(tensor.extents),
                  text_of(needed));
  }
  const Signal& first = entry.inputs.front();
  Signal output{std::ssize(entries_), outputs_of(operation).front().shape};
  output.channels_last = first.channels_last && entry.type() != "dense";
  for (const Signal& input : entry.inputs) {
    if (input.channels_last != first.channels_last && (input.extents.size() > 1 || input.is_flattened()))
      throw Error("its inputs have their channels on different axes");
  }
  output.extents = first.extents.size() == 1
                       ? Extents{output.shape.size()}
                       : extents_of(output.shape, std::ssize(first.extents) - 1, output.channels_last);
  entries_.push_back(std::move(entry));
  return output;
}

const Description::Entry* Description::source_of(const Signal& signal) const {
  return signal.layer == Signal::kInput ? nullptr : &entries_[signal.layer];
}

Description::Entry* Description::open_source_of(const Signal& signal) {
  if (signal.layer == Signal::kInput || !signal.sole) return nullptr;
  Entry& entry = entries_[signal.layer];
  return entry.keys.find("activation") ? nullptr : &entry;
}

Spec Description::layers(const Signal& output, TensorFile& file) {
  std::set<Index> needed{output.layer};
  for (Index i = output.layer; i >= 0; --i) {
    if (!needed.contains(i)) continue;
    for (const Signal& input : entries_[i].inputs) needed.insert(input.layer);
  }
  needed.erase(Signal::kInput);

  std::map<Index, std::string> names{{Signal::kInput, "input"}};
  std::map<std::string, Index> counts;
  std::map<std::string, std::string> owners;
  std::set<std::string> layer_names{"input", "loss"}, tensor_names;
  Spec list;
  for (const Index i : needed) {
    Entry& entry = entries_[i];
    const std::string module = module_name(entry.weights),
                      numbered = fmt::format("{}{}", entry.type(), ++counts[entry.type()]);
    entry.keys["name"] = names[i] = claim_name(module.empty() ? numbered : module, layer_names);
    for (const Signal& input : entry.inputs) entry.keys["from"].push_back(names.at(input.layer));
    for (auto& [name, tensor] : entry.weights) {
      const std::string own = claim_name(name, tensor_names);
      // Exporters also merge tensors that are merely equal, such as fresh biases.
      const bool varies =
          std::ranges::adjacent_find(tensor.values, std::not_equal_to{}) != tensor.values.end();
      if (own != name && varies) tied.insert(tied.end(), {owners[name], names[i]});
      owners.emplace(name, names[i]);
      if (has_folded_batch_norm(name)) folded.push_back(names[i]);
      entry.keys["tensors"].push_back(own);
      file.tensors[own] = std::move(tensor);
    }
    list.push_back(entry.keys);
  }
  return list;
}

}  // namespace pragmanet::onnx_io
