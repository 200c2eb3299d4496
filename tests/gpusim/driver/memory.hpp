// Device memory: who owns which address, and where its bytes really are.
//
// Device addresses lie in a range of the process that is reserved but inaccessible, so host code
// that dereferences one crashes. The bytes live elsewhere, and every access is translated.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <shared_mutex>
#include <string>

namespace gpusim {

// Fresh memory holds this byte, which makes a NaN in every floating-point format.
constexpr int kFreshByte = 0xff;

// Addresses are handed out in rising order and come round again only after this many bytes,
// so a stale pointer stays invalid for a long time.
constexpr uint64_t kAddressesPerDevice = uint64_t{512} << 30;

struct Allocation {
  enum class Kind : uint8_t { kDevice, kConstant, kPinnedHost };

  uint64_t address = 0;
  uint64_t size = 0;
  std::byte* data = nullptr;
  int device = -1;  // -1 for pinned host memory, which every device may use
  Kind kind = Kind::kDevice;

  bool holds(uint64_t first, uint64_t bytes) const {
    return first - address <= size && bytes <= size - (first - address);
  }
  std::byte* view(uint64_t at) const { return data + (at - address); }
};

// All members may be called from any thread.
class Memory {
 public:
  static Memory& instance();

  // These return 0 when memory has run out.
  uint64_t allocate(int device, uint64_t bytes, Allocation::Kind kind = Allocation::Kind::kDevice);
  uint64_t allocate_pinned(uint64_t bytes);
  // False unless the address starts a live allocation.
  bool release(uint64_t address);

  // The live allocation that holds the whole range.
  std::optional<Allocation> find(uint64_t address, uint64_t bytes) const;
  bool is_device_address(uint64_t address) const;
  // Where the bytes of a range of device memory really are, or null if it is not within one allocation.
  std::byte* host_view(uint64_t address, uint64_t bytes, int* device) const;
  uint64_t bytes_in_use(int device) const;
  // Why `device` may not touch this range, in words.
  std::string explain(uint64_t address, uint64_t bytes, int device) const;

 private:
  Memory();

  uint64_t base_ = 0;
  mutable std::shared_mutex mutex_;
  std::map<uint64_t, Allocation> live_;
  std::map<uint64_t, Allocation> freed_;  // remembered only for messages
  std::map<int, uint64_t> next_offset_, in_use_;
};

}  // namespace gpusim
