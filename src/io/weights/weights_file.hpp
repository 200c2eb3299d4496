// model.safetensors: weights under PyTorch's names and in its layouts, with all else that `predict` needs.
#pragma once

#include <optional>

#include "io/weights/safetensors.hpp"
#include "nn/model.hpp"

namespace pragmanet {

inline constexpr const char* kWeightsFileName = "model.safetensors";

std::vector<Index> pytorch_extents(const ParameterSpec& spec, Index dimensions);

// Our filters have their channels last, and PyTorch's have them first.
void to_pytorch(const ParameterSpec& spec, const float* ours, float* theirs);
void from_pytorch(const ParameterSpec& spec, const float* theirs, float* ours);

// Metadata, as JSON. `path` names its file in messages.
std::string text_of(const Preprocessing& preprocessing);
Preprocessing parse_preprocessing(const std::string& text, const Shape& input, const Path& path);
std::string text_of(const Headings& headings);
Headings parse_headings(const std::string& text, const Path& path);
std::vector<std::string> parse_class_names(const std::string& text, const Path& path);
void require_class_count(const std::vector<std::string>& names, const Model& model, const Path& path);

// With the weights and class names that came with it, or else new ones.
std::vector<std::string> class_names_of(const Model& model);
TrainedModel as_it_starts(const Model& model);

/// For weights with no record of their scale. Images tell theirs, but a list's numbers are not to be guessed
/// at.
Scale scale_for_bare_weights(const Model& model);

/// Adds a tensor for each parameter in a flat buffer, with the prefix before its name.
void add_tensors(const Graph& graph, const std::vector<float>& flat, const std::string& prefix,
                 TensorFile& file);

TensorFile to_tensor_file(const TrainedModel& trained);
void save_trained_model(const Path& path, const TrainedModel& trained);

/// Weights from a file, ours or PyTorch's, or from a run's folder.
class WeightsFile {
 public:
  explicit WeightsFile(const Path& path);
  WeightsFile(Path path, TensorFile file);

  /// The classes that the file has room for, if it has the last weights of `graph`; otherwise 0.
  Index outputs_for(const Graph& graph) const;

  bool describes_itself() const { return !file_.metadata.empty(); }

  /// Throws for a file of PyTorch's.
  Model stored_model() const;

  /// Empty in a file of PyTorch's.
  std::vector<std::string> class_names() const;

  /// The graph's flat buffer. Names and shapes must match exactly, and every weight must be finite.
  std::vector<float> weights_for(const Graph& graph) const;

  /// What `add_tensors` wrote under this prefix, for the file's own graph. Empty if it wrote nothing.
  std::vector<float> state_for(const Graph& graph, const std::string& prefix) const;

  /// `model` describes a file that doesn't describe itself.
  TrainedModel trained_model(const std::optional<Model>& model) const;

 private:
  std::string metadata(const std::string& key) const;

  Path path_;
  TensorFile file_;
};

}  // namespace pragmanet
