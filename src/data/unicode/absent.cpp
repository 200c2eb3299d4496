#include "data/unicode/composed.hpp"

namespace pragmanet {

std::string composed(const std::string& text) { return text; }

}  // namespace pragmanet
