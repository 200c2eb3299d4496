#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "core/error.hpp"
#include "core/half.hpp"
#include "device/memory.hpp"
#include "ops/kernel.hpp"

namespace pragmanet::check {

/// Device memory between two guard zones. All bits start set, which is NaN in every Scalar, so a kernel
/// that reads what it shouldn't, or leaves out an output, spoils its result.
class GuardedArray {
 public:
  GuardedArray(const Device& device, Index bytes)
      : device_(device), bytes_(bytes), memory_(device, bytes + 2 * kGuard) {
    upload(device_, memory_.data(), std::vector<std::uint8_t>(bytes_ + 2 * kGuard, kPoison));
  }

  std::byte* data() const { return memory_.data() + kGuard; }

  void poison() const { upload(device_, data(), std::vector<std::uint8_t>(bytes_, kPoison)); }

  /// Stores the values as T, from the start.
  template <class T>
  void write(const std::vector<double>& values) const {
    upload(device_, data(), std::vector<T>(values.begin(), values.end()));
  }

  /// The first `count` elements of type T. Any others must be as they started.
  template <class T>
  std::vector<double> read(Index count) const {
    require_untouched({bytes_of<T>(count), bytes_});
    const std::vector<T> values = download(device_, array_at<T>(data(), 0), count);
    return {values.begin(), values.end()};
  }

  void write(Scalar scalar, const std::vector<double>& values) const {
    if (scalar == Scalar::bfloat16) return write<Bf16>(values);
    scalar == Scalar::float32 ? write<float>(values) : write<double>(values);
  }

  std::vector<double> read(Scalar scalar, Index count) const {
    if (scalar == Scalar::bfloat16) return read<Bf16>(count);
    return scalar == Scalar::float32 ? read<float>(count) : read<double>(count);
  }

  void require_guards() const {
    require_untouched({-kGuard, 0});
    require_untouched({bytes_, bytes_ + kGuard});
  }

 private:
  static constexpr Index kGuard = 4 * Arena::kAlignment;
  static constexpr std::uint8_t kPoison = 0xff;

  void require_untouched(Range bytes) const {
    const auto found = download(device_, array_at<std::uint8_t>(data(), bytes.begin), bytes.size());
    if (std::ranges::count(found, kPoison) != bytes.size()) throw Error("it wrote outside one of its arrays");
  }

  Device device_;
  Index bytes_;
  Buffer memory_;
};

}  // namespace pragmanet::check
