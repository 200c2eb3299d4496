#include "data/unicode/composed.hpp"

#include <utf8proc.h>

#include <cstdlib>
#include <memory>

namespace pragmanet {

std::string composed(const std::string& text) {
  utf8proc_uint8_t* result = nullptr;
  const auto length = utf8proc_map(
      reinterpret_cast<const utf8proc_uint8_t*>(text.data()), std::ssize(text), &result,
      static_cast<utf8proc_option_t>(UTF8PROC_STABLE | UTF8PROC_COMPOSE));  // NOLINT(*EnumCastOutOfRange)
  const std::unique_ptr<void, void (*)(void*)> owner(result, std::free);
  return length < 0 ? text : std::string(result, result + length);
}

}  // namespace pragmanet
