#pragma once

#include "core/files.hpp"
#include "io/lbann/field.hpp"

namespace pragmanet::lbann {

/// The whole file, through protobuf's text parser. A field that the schema lacks is refused by name.
Field read_prototext(const Path& path);

}  // namespace pragmanet::lbann
