// checkpoint.safetensors: a weights file, with all else that a run needs to go on. docs/formats.md defines
// it.
#pragma once

#include <map>
#include <string>

#include "backend/tuning.hpp"
#include "io/weights/weights_file.hpp"

namespace pragmanet {

inline constexpr const char* kCheckpointFileName = "checkpoint.safetensors";

/// What must be the same for a run to be the same, by names that a message can use.
using RunIdentity = std::map<std::string, std::string>;

/// How long each of a run's growing files is.
using LogBytes = std::map<std::string, Index>;

struct Checkpoint {
  TrainedModel trained;
  OptimizerState optimizer;
  Position position;
  Index batch = 0;
  RunIdentity identity;
  LogBytes log_bytes;
  TileChoices tiles;
};

/// Leaves any earlier one whole if it fails.
void save_checkpoint(const Path& path, const Checkpoint& checkpoint);

/// Refuses one that is damaged, or from a newer format.
Checkpoint load_checkpoint(const Path& path);
/// The second half of that, which doesn't look at the version or the checksum.
Checkpoint checkpoint_in(const Path& path, TensorFile file);

}  // namespace pragmanet
