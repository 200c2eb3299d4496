// The part of LBANN's messages that is supported. The parser refuses every other field.
#pragma once

#include <map>
#include <string>
#include <vector>

namespace pragmanet::lbann {

/// Each message's fields, as NAME:TYPE with spaces between. A type is int, real, bool, text, or a message;
/// with none, it is the message of the field's own name, or else an empty one. A star after it lets the field
/// repeat. A whole file is the message "file".
using Schema = std::map<std::string, std::string>;

/// Two fields changed their types between versions, so there is one for each combination, the newest first.
std::vector<Schema> schemas();

}  // namespace pragmanet::lbann
