// What a reader needs to repeat a figure: the build, the machine, and the variables that steer both.
#pragma once

#include <nlohmann/json_fwd.hpp>

namespace pragmanet {

/// `commit`, `compiler`, `flags`, `hardware` and `environment`.
nlohmann::ordered_json provenance(bool with_gpu);

/// The same, as lines of "key: value".
void print_provenance(bool with_gpu);

}  // namespace pragmanet
