#include "device/memory.hpp"

#include <sys/mman.h>

#include <cstdlib>
#include <cstring>

#include "core/error.hpp"
#include "core/text.hpp"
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

void copy_bytes(const Device& to_device, void* to, const Device& from_device, const void* from, Index bytes) {
  if (bytes == 0) return;
  const char* name = to_device.is_host() == from_device.is_host()
                         ? to_device.is_host() ? "copy on the host" : "copy between devices"
                     : to_device.is_host() ? "copy to the host"
                                           : "copy to the device";
  record({name, Span::Kind::transfer, bytes}, [&] {
    if (to_device.is_host() && from_device.is_host()) {
      std::memcpy(to, from, bytes);
    } else if (!runtime::copy(to_device.id, to, from_device.id, from, bytes)) {
      throw Error("copying {} from {} to {} failed", byte_size(bytes), from_device.label(),
                  to_device.label());
    }
  });
}

}  // namespace pragmanet
