#pragma once

#include <string>

namespace pragmanet {

/// In Unicode's form NFC, since a Mac writes an accent in a file's name as a character of its own. Text that
/// isn't UTF-8 stays as it is, and so does all without utf8proc.
std::string composed(const std::string& text);

}  // namespace pragmanet
