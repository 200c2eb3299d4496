#include "driver/memory.hpp"

#include <sys/mman.h>

#include <cstdlib>
#include <cstring>
#include <mutex>

#include "driver/support.hpp"

namespace gpusim {
namespace {

// Unused addresses after each allocation, so that an overrun does not land in the next one.
constexpr uint64_t kGap = 1 << 20;
constexpr uint64_t kAlignment = 256;
constexpr size_t kFreedRemembered = 4096;

uint64_t round_up(uint64_t bytes) { return (bytes + kAlignment - 1) / kAlignment * kAlignment; }

std::byte* fresh_bytes(uint64_t bytes) {
  void* data = std::aligned_alloc(kAlignment, round_up(bytes + 1));
  if (data) std::memset(data, kFreshByte, bytes);
  return static_cast<std::byte*>(data);
}

const Allocation* at_or_before(const std::map<uint64_t, Allocation>& table, uint64_t address) {
  const auto next = table.upper_bound(address);
  return next == table.begin() ? nullptr : &std::prev(next)->second;
}

}  // namespace

Memory& Memory::instance() {
  static Memory* const memory = new Memory;
  return *memory;
}

Memory::Memory() {
  void* range = mmap(nullptr, settings().devices * kAddressesPerDevice, PROT_NONE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (range == MAP_FAILED) fail("cannot reserve addresses for device memory; is `ulimit -v` set?");
  base_ = reinterpret_cast<uint64_t>(range);
}

uint64_t Memory::allocate(int device, uint64_t bytes, Allocation::Kind kind) {
  if (device < 0 || device >= settings().devices) return 0;
  if (bytes > kDeviceBytes - bytes_in_use(device)) return 0;
  std::byte* data = fresh_bytes(bytes);
  if (!data) return 0;

  const std::unique_lock lock(mutex_);
  const uint64_t first = base_ + device * kAddressesPerDevice, span = round_up(bytes) + kGap;
  uint64_t& offset = next_offset_[device];
  for (int laps = 0; laps < 2;) {
    if (offset + kGap + span > kAddressesPerDevice) {
      offset = 0;
      ++laps;
    }
    const uint64_t address = first + kGap + offset;
    const Allocation* other = at_or_before(live_, address + span);
    if (other && other->device == device && other->address + other->size + kGap > address) {
      offset = other->address + round_up(other->size) - first;
      continue;
    }
    offset += span;
    in_use_[device] += bytes;
    live_[address] = {address, bytes, data, device, kind};
    return address;
  }
  std::free(data);
  return 0;
}

uint64_t Memory::allocate_pinned(uint64_t bytes) {
  std::byte* data = bytes <= kDeviceBytes ? fresh_bytes(bytes) : nullptr;
  if (!data) return 0;
  const auto address = reinterpret_cast<uint64_t>(data);
  const std::unique_lock lock(mutex_);
  live_[address] = {address, bytes, data, -1, Allocation::Kind::kPinnedHost};
  return address;
}

bool Memory::release(uint64_t address) {
  const std::unique_lock lock(mutex_);
  const auto found = live_.find(address);
  if (found == live_.end()) return false;
  const Allocation allocation = found->second;
  live_.erase(found);
  std::free(allocation.data);
  if (allocation.device >= 0) {
    in_use_[allocation.device] -= allocation.size;
    if (freed_.size() >= kFreedRemembered) freed_.erase(freed_.begin());
    freed_[address] = allocation;
  }
  return true;
}

std::optional<Allocation> Memory::find(uint64_t address, uint64_t bytes) const {
  const std::shared_lock lock(mutex_);
  const Allocation* allocation = at_or_before(live_, address);
  if (allocation && allocation->holds(address, bytes)) return *allocation;
  return std::nullopt;
}

bool Memory::is_device_address(uint64_t address) const {
  return address - base_ < settings().devices * kAddressesPerDevice;
}

std::byte* Memory::host_view(uint64_t address, uint64_t bytes, int* device) const {
  const auto allocation = find(address, bytes);
  if (!allocation || allocation->device < 0) return nullptr;
  if (device) *device = allocation->device;
  return allocation->view(address);
}

uint64_t Memory::bytes_in_use(int device) const {
  const std::shared_lock lock(mutex_);
  const auto found = in_use_.find(device);
  return found == in_use_.end() ? 0 : found->second;
}

std::string Memory::explain(uint64_t address, uint64_t bytes, int device) const {
  if (address < 1 << 16) return "a null pointer";
  const std::shared_lock lock(mutex_);
  const Allocation* before = at_or_before(live_, address);
  if (before && before->holds(address, 1)) {
    if (before->device >= 0 && before->device != device)
      return format("memory of device %d, not of device %d", before->device, device);
    if (before->holds(address, bytes)) return "constant memory";
    return format("an overrun at offset %lu of an allocation of %lu bytes", address - before->address,
                  before->size);
  }
  if (!is_device_address(address)) return "a host pointer, or no pointer at all";
  if (const Allocation* old = at_or_before(freed_, address); old && old->holds(address, 1))
    return format("freed memory, once an allocation of %lu bytes", old->size);
  const auto after = live_.upper_bound(address);
  if (after != live_.end() && after->first - address < kGap / 2)
    return format("an underrun, %lu bytes before an allocation of %lu bytes", after->first - address,
                  after->second.size);
  if (before && before->device >= 0)
    return format("an overrun at offset %lu of an allocation of %lu bytes", address - before->address,
                  before->size);
  return "outside every allocation";
}

}  // namespace gpusim
