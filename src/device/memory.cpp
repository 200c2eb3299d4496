#include "device/memory.hpp"

#include <sys/mman.h>

#include <cstdlib>
#include <cstring>

#include "core/text.hpp"
#include "device/nvidia/driver.hpp"
#include "device/queue.hpp"
#include "device/runtime.hpp"
#include "device/track.hpp"

namespace pragmanet {
namespace {

/// Large blocks ask for huge pages: a matrix product's rows lie many small pages apart.
void* allocate_on_host(Index bytes) {
  constexpr Index kHugePage = 2 << 20;
  const Index alignment = bytes >= kHugePage ? kHugePage : Arena::kAlignment;
  const Index padded = round_up(bytes, alignment);
  void* memory = std::aligned_alloc(alignment, padded);
  if (memory && alignment == kHugePage) madvise(memory, padded, MADV_HUGEPAGE);
  return memory;
}

Span transfer(const Device& to, const Device& from, Index bytes) {
  const char* name = to.is_host() == from.is_host()
                         ? to.is_host() ? "copy on the host" : "copy between devices"
                     : to.is_host() ? "copy to the host"
                                    : "copy to the device";
  return {name, Span::Kind::transfer, bytes};
}

}  // namespace

Buffer::Buffer(const Device& device, Index bytes) {
  if (bytes == 0) return;
  void* memory = device.is_host() ? allocate_on_host(bytes) : runtime::allocate(device.id, bytes);
  if (!memory) {
    throw OutOfMemory(
        "{} has no room for another {}; free some of its memory, or use a smaller model or data set",
        device.label(), byte_size(bytes));
  }
  if (device.is_host()) {
    memory_.reset(memory, std::free);
  } else {
    memory_.reset(memory, [id = device.id](void* block) { runtime::release(id, block); });
  }
}

Buffer Buffer::beside(const Device& device, Index bytes) {
  Buffer buffer;
  if (Queue::why_not(device).empty()) buffer.memory_ = nvidia::pinned_memory(device.id, bytes);
  return buffer.memory_ ? buffer : Buffer(host_device(), bytes);
}

void copy_bytes(const Device& to_device, void* to, const Device& from_device, const void* from, Index bytes) {
  if (bytes == 0) return;
  if (Queue::open()) Queue::open()->wait();
  record(transfer(to_device, from_device, bytes), [&] {
    if (to_device.is_host() && from_device.is_host()) {
      std::memcpy(to, from, bytes);
    } else if (!runtime::copy(to_device.id, to, from_device.id, from, bytes)) {
      throw Error("copying {} from {} to {} failed", byte_size(bytes), from_device.label(),
                  to_device.label());
    }
  });
}

void queue_copy(const Device& to_device, void* to, const Device& from_device, const void* from, Index bytes) {
  Queue* const queue = Queue::open();
  if (!queue || bytes == 0) return copy_bytes(to_device, to, from_device, from, bytes);
  if (!queue->defers()) queue->wait();  // Somebody may read this span's time.
  record(transfer(to_device, from_device, bytes), [&] {
    queue->copy(to, from, bytes);
    if (!queue->defers()) queue->wait();
  });
}

}  // namespace pragmanet
