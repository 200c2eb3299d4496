// The safetensors container: a little-endian length, a JSON header of that length, and the tensors' bytes.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "core/files.hpp"

namespace pragmanet {

struct StoredTensor {
  std::vector<Index> extents;
  std::vector<float> values;
};

struct TensorFile {
  std::map<std::string, StoredTensor> tensors;
  std::map<std::string, std::string> metadata;
};

/// Takes F32, F64, F16 and BF16. Every offset is checked against the file's size.
TensorFile read_safetensors(const Path& path);

/// Writes F32, and leaves any old file whole if it fails.
void write_safetensors(const Path& path, const TensorFile& file);

}  // namespace pragmanet
