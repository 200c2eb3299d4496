#include "io/model_file.hpp"

#include "core/error.hpp"
#include "core/files.hpp"
#include "io/onnx/onnx.hpp"
#include "io/yaml/document.hpp"

namespace pragmanet {

Model parse_model(const std::string& text, const std::string& file, const ModelSettings& settings) {
  return read_model(parse_yaml(text, file), settings);
}

Model load_model(const std::string& name, const ModelSettings& settings) {
  if (const auto found = built_in_models().find(name); found != built_in_models().end()) {
    return parse_model(found->second, name, settings);
  }
  if (!std::filesystem::exists(name)) {
    std::vector<std::string> names;
    for (const auto& entry : built_in_models()) names.push_back(entry.first);
    throw Error("'{}' is neither a file nor a built-in model; those are: {}", name, listed(names));
  }
  if (Path(name).extension() == ".safetensors" || std::filesystem::is_directory(name)) {
    throw Error("{} is no model file; name the model, and give any weights with --init", name);
  }
  if (is_onnx(name)) return load_onnx(name, settings);
  Model model = parse_model(read_file(name, limits::kModelFile), name, settings);
  if (model.graph.parameter_count() == 0)
    throw Error("{}: no layer has weights; add a conv or a dense", name);
  return model;
}

}  // namespace pragmanet
