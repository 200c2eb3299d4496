// What `make` knew. One small file holds it, since it changes with every commit.
#pragma once

namespace pragmanet::build {

/// As `git describe --always --dirty` has it, or "unknown" outside a clone.
extern const char* const kCommit;
extern const char* const kCompiler;
extern const char* const kFlags;

}  // namespace pragmanet::build
