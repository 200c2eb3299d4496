#pragma once

namespace pragmanet {

inline constexpr const char* kVersion = "0.1.0";

}  // namespace pragmanet
