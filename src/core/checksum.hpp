#pragma once

#include <zlib.h>

#include <cstdint>
#include <span>

namespace pragmanet {

/// The CRC-32 of a string's or a vector's bytes, continued from `earlier`.
template <class Values>
std::uint32_t checksum(const Values& values, std::uint32_t earlier = 0) {
  if (values.empty()) return earlier;  // A null pointer would make zlib start again.
  return crc32_z(earlier, reinterpret_cast<const Bytef*>(values.data()), std::span(values).size_bytes());
}

}  // namespace pragmanet
