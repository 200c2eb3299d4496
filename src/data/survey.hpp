// What makes a streamed set behave as one in memory.
#pragma once

#include "data/ranks.hpp"
#include "data/samples.hpp"

namespace pragmanet {

/// Reads every streamed sample once, so that any fault shows before the run, and keeps its checksums.
/// Sequential samples are unpacked into a temporary file, from which they can be read in any order.
void survey(Samples& samples, const Ranks& ranks);

/// Of all the values, and all the targets. They must be in memory, or surveyed.
Samples::Checksums checksums_of(const Samples& samples);

}  // namespace pragmanet
