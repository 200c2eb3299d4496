// Allocations and copies.
#include <cstring>

#include "driver/api.hpp"
#include "driver/memory.hpp"
#include "driver/stats.hpp"

using namespace gpusim;

namespace {

Result answer_allocation(uint64_t* out, uint64_t address, size_t bytes) {
  if (!address) return kOutOfMemory;
  count_transfer(Transfer::kAllocation, bytes);
  return answer(out, address);
}

std::byte* device_bytes(const char* what, uint64_t address, size_t bytes) {
  const Memory& memory = Memory::instance();
  if (const auto allocation = memory.find(address, bytes)) return allocation->view(address);
  const auto start = memory.find(address, 1);
  fail(format("%s of %zu bytes at %#lx: %s", what, bytes, address,
              memory.explain(address, bytes, start ? start->device : -1).c_str()));
}

template <class T>
T* host_bytes(const char* what, T* pointer) {
  if (Memory::instance().is_device_address(reinterpret_cast<uint64_t>(pointer)))
    fail(format("%s: %p should be a host pointer, but is a device pointer", what, pointer));
  return pointer;
}

const void* as_pointer(uint64_t address) {
  return reinterpret_cast<const void*>(address);  // NOLINT(performance-no-int-to-ptr): a CUdeviceptr is one.
}

std::byte* on_device(Job& job, const char* what, uint64_t address, size_t bytes, Use use) {
  device_bytes(what, address, bytes);
  const JobOperand operand{what, as_pointer(address), bytes, use};
  const std::optional<int> device = device_of(operand.address);
  return device ? job.add(operand, device) : job.add_pinned(operand);
}

/// False for pageable memory, which the driver is done with when its call returns.
bool add_if_pinned(Job& job, const char* what, const void* address, size_t bytes, Use use) {
  const bool pinned =
      Memory::instance().find(reinterpret_cast<uint64_t>(host_bytes(what, address)), bytes).has_value();
  if (pinned) job.add_pinned({what, address, bytes, use});
  require(pinned || !job.stream->captured, "a copy of pageable memory in a capture is not simulated");
  return pinned;
}

void copy_to_device(uint64_t to, const void* from, size_t bytes, Stream& stream) {
  const char* what = "a copy to the device";
  count_transfer(Transfer::kToDevice, bytes);
  if (!bytes) return;
  Job job(stream);
  std::byte* target = on_device(job, what, to, bytes, Use::write);
  if (add_if_pinned(job, what, from, bytes, Use::read)) {
    submit(std::move(job), [=] { std::memcpy(target, from, bytes); });
  } else {
    const auto* source = static_cast<const std::byte*>(from);
    submit(std::move(job),
           [=, staged = std::vector(source, source + bytes)] { std::memcpy(target, staged.data(), bytes); });
  }
}

void copy_to_host(void* to, uint64_t from, size_t bytes, Stream& stream, bool async) {
  const char* what = "a copy to the host";
  count_transfer(Transfer::kToHost, bytes);
  if (!bytes) return;
  Job job(stream);
  const std::byte* source = on_device(job, what, from, bytes, Use::read);
  const bool pinned = add_if_pinned(job, what, to, bytes, Use::write);
  const Ticket ticket = submit(std::move(job), [=] { std::memcpy(to, source, bytes); });
  if (pinned && async) return;
  count_call(HostCall::kWait);
  wait_for(ticket);
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

Result cuMemAlloc_v2(uint64_t* address, size_t bytes) {
  if (!bytes) return kInvalidValue;
  if (is_capturing()) fail("cuMemAlloc: memory cannot be allocated during a capture");
  return answer_allocation(address, Memory::instance().allocate(current_device("cuMemAlloc"), bytes), bytes);
}

Result cuMemAllocHost_v2(uint64_t* address, size_t bytes) {
  const uint64_t pinned = Memory::instance().allocate_pinned(bytes);
  return pinned ? answer(address, pinned) : kOutOfMemory;
}

// It waits for nothing, so that queued work on freed memory is caught.
Result cuMemFree_v2(uint64_t address) {
  Memory& memory = Memory::instance();
  if (!address || memory.release(address)) return kSuccess;
  fail(format(
      "cannot free %#lx: %s", address,
      memory.find(address, 1) ? "not the start of an allocation" : memory.explain(address, 1, -1).c_str()));
}

Result cuMemAllocManaged(uint64_t* address, size_t bytes, unsigned) {
  return cuMemAllocHost_v2(address, bytes);
}
Result cuMemAllocAsync(uint64_t* address, size_t bytes, char*) { return cuMemAlloc_v2(address, bytes); }
Result cuMemFreeAsync(uint64_t address, char*) { return cuMemFree_v2(address); }
Result cuMemFreeHost(uint64_t address) { return cuMemFree_v2(address); }

Result cuMemHostAlloc(uint64_t* address, size_t bytes, unsigned) { return cuMemAllocHost_v2(address, bytes); }

// From pageable memory it waits for earlier work, but returns before the data has arrived.
Result cuMemcpyHtoD_v2(uint64_t to, const void* from, size_t bytes) {
  return locked(__func__, [&] {
    count_call(HostCall::kWait);
    wait_for(stream_of(nullptr));
    copy_to_device(to, from, bytes, stream_of(nullptr));
    if (Memory::instance().find(reinterpret_cast<uint64_t>(from), bytes)) wait_for(stream_of(nullptr));
  });
}

Result cuMemcpyDtoH_v2(void* to, uint64_t from, size_t bytes) {
  return locked(__func__, [&] { copy_to_host(to, from, bytes, stream_of(nullptr), false); });
}

Result cuMemcpyHtoDAsync_v2(uint64_t to, const void* from, size_t bytes, CUstream_st* stream) {
  return locked(__func__, [&] { copy_to_device(to, from, bytes, stream_of(stream)); });
}

Result cuMemcpyDtoHAsync_v2(void* to, uint64_t from, size_t bytes, CUstream_st* stream) {
  return locked(__func__, [&] { copy_to_host(to, from, bytes, stream_of(stream), true); });
}

Result cuMemcpyDtoDAsync_v2(uint64_t to, uint64_t from, size_t bytes, CUstream_st* stream) {
  return locked(__func__, [&] {
    count_transfer(Transfer::kAmongDevices, bytes);
    if (!bytes) return;
    Job job(stream_of(stream));
    std::byte* target = on_device(job, "the target of a copy", to, bytes, Use::write);
    const std::byte* source = on_device(job, "the source of a copy", from, bytes, Use::read);
    submit(std::move(job), [=] { std::memcpy(target, source, bytes); });
  });
}

// The addresses say which way it goes.
Result cuMemcpyAsync(void* to, const void* from, size_t bytes, CUstream_st* stream) {
  const auto target = reinterpret_cast<uint64_t>(to), source = reinterpret_cast<uint64_t>(from);
  const Memory& memory = Memory::instance();
  if (!memory.is_device_address(target)) return cuMemcpyDtoHAsync_v2(to, source, bytes, stream);
  if (!memory.is_device_address(source)) return cuMemcpyHtoDAsync_v2(target, from, bytes, stream);
  return cuMemcpyDtoDAsync_v2(target, source, bytes, stream);
}

// The contexts are ignored: addresses name their device, and LLVM 19 passes the two in the wrong order.
Result cuMemcpyPeerAsync(uint64_t to, Context*, uint64_t from, Context*, size_t bytes, CUstream_st* stream) {
  return cuMemcpyDtoDAsync_v2(to, from, bytes, stream);
}

// ---- For the stand-ins in vendor/ ----

void* gpusim_host_view(unsigned long long address, size_t bytes, int* device) {
  return Memory::instance().host_view(address, bytes, device);
}

unsigned long long gpusim_alloc(int device, size_t bytes) {
  uint64_t address = 0;
  answer_allocation(&address, Memory::instance().allocate(device, bytes), bytes);
  return address;
}

int gpusim_free(unsigned long long address) { return Memory::instance().release(address) ? 0 : 1; }

}  // extern "C"
#pragma GCC visibility pop
