#pragma once

#include <cstdint>

#include "core/index.hpp"

namespace pragmanet {

/// How a data set's values are kept until a batch is gathered.
enum class Element : std::uint8_t { uint8, int16, float32 };

constexpr Index size_of(Element element) {
  return element == Element::uint8 ? 1 : element == Element::int16 ? 2 : 4;
}

inline float value_at(const void* values, Element element, Index i) {
  if (element == Element::uint8) return static_cast<const std::uint8_t*>(values)[i];
  if (element == Element::int16) return static_cast<const std::int16_t*>(values)[i];
  return static_cast<const float*>(values)[i];
}

/// What a network's output is compared with. In tagging, a sample has any number of classes.
enum class Task : std::uint8_t { classification, regression, reconstruction, segmentation, tagging };

/// Whether the data gives a number for each output.
constexpr bool has_targets(Task task) { return task == Task::regression || task == Task::tagging; }

}  // namespace pragmanet
