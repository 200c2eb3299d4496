// ONNX files, in and out. docs/onnx.md says what they may hold.
#pragma once

#include "core/files.hpp"
#include "core/text.hpp"
#include "io/model_file.hpp"

namespace pragmanet {

inline bool is_onnx(const Path& path) { return lower_case(path.extension()) == ".onnx"; }

/// With its weights. The settings are `size` and `loss`.
Model load_onnx(const Path& path, const ModelSettings& settings);

void save_onnx(const Path& path, const TrainedModel& trained);

}  // namespace pragmanet
