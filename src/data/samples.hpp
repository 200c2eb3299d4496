#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "core/element.hpp"
#include "core/files.hpp"
#include "core/shape.hpp"

namespace pragmanet {

/// Samples with their labels or targets, if any: in memory as they were stored, or streamed from their files.
struct Samples {
  /// Fills in one sample's values, and its targets. One thread uses it.
  using Reader = std::function<void(Index sample, std::uint8_t* values, float* targets)>;

  /// The CRC-32 of one sample's values, and of its targets.
  struct Checksums {
    std::uint32_t values = 0, targets = 0;
  };

  Shape shape;
  Element element = Element::uint8;
  Index count = 0;
  Index target_size = 0;
  std::vector<std::int32_t> labels;
  Path source;  ///< The file or folder really read.

  // In memory.
  std::vector<std::uint8_t> values;        ///< [count][sample_bytes()]
  std::vector<float> targets;              ///< [count][target_size]
  const std::uint8_t* borrowed = nullptr;  ///< In place of `values`: a caller's, which outlive them.

  // Streamed.
  std::function<Reader()> open;
  bool sequential = false;  ///< They are compressed together, and so are quick to read only in order.
  std::vector<Checksums> checksums;  ///< For each sample, once all have been read.

  double scale = 1;  ///< What the values are to be divided by.
  double white = 0;  ///< Of picture files, as their format has it.

  bool is_streamed() const { return open != nullptr; }
  Index sample_bytes() const { return shape.size() * size_of(element); }

  std::span<const std::uint8_t> bytes() const {
    return borrowed ? std::span(borrowed, count * sample_bytes()) : values;
  }

  /// In words of 4 bytes.
  Index truth_size() const { return labels.empty() ? target_size : 1; }

  /// What they would take in memory, with an order.
  double whole_bytes() const { return count * (sample_bytes() + 4.0 * (truth_size() + 1)); }

  /// What they take on a device for the whole run.
  Index resident_bytes() const { return is_streamed() ? 0 : static_cast<Index>(whole_bytes()); }

  /// For those in memory too.
  Reader reader() const;
};

/// Throws unless the limit, and the host's memory, allow a place and a label for so many samples.
void require_room_to_index(Index count, const Path& source);

/// Room in memory, refused with its size if the host hasn't that much. They have no labels yet.
Samples allocate_samples(const Shape& shape, Element element, Index count, Index target_size,
                         const Path& source);

/// Keeps only these positions, which rise.
void keep_only(Samples& samples, const std::vector<Index>& positions);

/// Moves out a share of each class, but at least one sample of a class that has two.
Samples split_off(Samples& samples, double share, std::uint64_t seed);

/// Calls `work` with a part of the range on each thread, and throws what the first part to fail threw.
void on_all_threads(Range all, const std::function<void(Range)>& work);

/// Reads streamed samples, on all threads.
void bring_into_memory(Samples& samples);

/// Has samples in memory go to their device a slice at a time.
void stream_from_memory(Samples& samples);

/// Swaps each image's rows and columns.
void transpose(Samples& images);

/// 0 to count - 1.
std::vector<std::int32_t> file_order(Index count);

}  // namespace pragmanet
