// Memory that lives on a device.
#pragma once

#include <cstddef>
#include <memory>
#include <vector>

#include "core/error.hpp"
#include "core/index.hpp"
#include "device/device.hpp"

namespace pragmanet {

class OutOfMemory : public Error {
 public:
  using Error::Error;
};

/// Uninitialised memory on one device, owned for the life of the object.
class Buffer {
 public:
  Buffer() = default;
  Buffer(const Device& device, Index bytes);

  /// On the host, and pinned if the device has queues.
  static Buffer beside(const Device& device, Index bytes);

  template <class T = std::byte>
  T* data() const {
    return static_cast<T*>(memory_.get());
  }

 private:
  std::shared_ptr<void> memory_;
};

/// Lays arrays out one after another, as offsets into a block that is allocated once its size is known.
class Arena {
 public:
  static constexpr Index kAlignment = 256;

  template <class T = std::byte>
  Index reserve(Index count) {
    const Index offset = bytes_;
    bytes_ += round_up(bytes_of<T>(count), kAlignment);
    return offset;
  }

  Index bytes() const { return bytes_; }

 private:
  Index bytes_ = 0;
};

/// The array that an Arena placed at `offset` in `block`.
template <class T>
T* array_at(std::byte* block, Index offset) {
  return reinterpret_cast<T*>(block + offset);
}

/// Copies between any two devices. Complete on return.
void copy_bytes(const Device& to_device, void* to, const Device& from_device, const void* from, Index bytes);

/// Likewise, but in turn with the work of any open queue. Host memory must come from Buffer::beside.
void queue_copy(const Device& to_device, void* to, const Device& from_device, const void* from, Index bytes);

template <class T>
void upload(const Device& device, void* to, const std::vector<T>& values) {
  copy_bytes(device, to, host_device(), values.data(), bytes_of<T>(std::ssize(values)));
}

template <class T>
Buffer upload(const Device& device, const std::vector<T>& values) {
  Buffer buffer(device, bytes_of<T>(std::ssize(values)));
  upload(device, buffer.data(), values);
  return buffer;
}

template <class T>
std::vector<T> download(const Device& device, const T* from, Index count) {
  std::vector<T> values(count);
  copy_bytes(host_device(), values.data(), device, from, bytes_of<T>(count));
  return values;
}

}  // namespace pragmanet
