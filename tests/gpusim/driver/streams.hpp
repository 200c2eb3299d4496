// The queue of stream work, which the driver and the stand-in libraries share.
//
// Work runs as late as the documentation allows: when something waits for it. Until then a copy's or a
// library's outputs read as NaN, and a kernel's are stale. Everything here expects the lock to be held.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "driver/calls.hpp"

struct CUstream_st;

#pragma GCC visibility push(default)
namespace gpusim {

/// The device whose memory holds this address, if any does.
std::optional<int> device_of(const void* address);

/// Fills memory with bytes that are NaN in every floating-point type.
void poison(void* memory, size_t bytes);

struct Job;

struct Stream {
  enum class Kind : uint8_t { legacy, blocking, non_blocking };
  int device = 0;
  Kind kind = Kind::blocking;
  bool destroyed = false;
  bool failed = false;                         ///< One of its jobs has.
  std::shared_ptr<std::vector<Job>> captured;  ///< During a capture, jobs go here and don't run.
};

CUstream_st* create_stream(int device, Stream::Kind kind);

/// The stream behind a handle. The default streams are those of `device`.
Stream& find_stream(CUstream_st* handle, int device, std::optional<int> status = {});

/// As find_stream, but the stream must belong to `device`.
Stream& stream_on(int device, CUstream_st* handle);

/// Names a job. Tickets rise in the order of submission; 0 counts as finished.
using Ticket = std::uint64_t;

enum class Use : uint8_t { read, write, scratch };

/// Memory that a job touches.
struct JobOperand {
  const char* name;
  const void* address;
  size_t bytes;
  Use use;
  size_t alignment = 1;
  bool dense = true;  ///< False if the range has gaps, which belong to someone else.
  std::byte* host = nullptr;
  std::vector<std::byte> hidden;  ///< The true contents, while the memory itself holds NaN.
};

/// One piece of work for a stream.
struct Job {
  explicit Job(Stream& stream) : stream(&stream) {}

  /// Checks that the operand lies in one allocation of the stream's device (or of `device`); returns a host
  /// view.
  std::byte* add(JobOperand operand, std::optional<int> device = {});
  std::byte* add_pinned(JobOperand operand);

  Stream* stream;
  const char* call = current_call;
  std::vector<JobOperand> operands;
  std::pair<std::string_view, std::string_view>
      in_place;                 ///< An input and an output that may be the same memory.
  bool is_kernel = false;       ///< It names no operands, and may touch anything on its device.
  Ticket after = 0;             ///< A job on another stream that must finish first.
  std::function<bool()> ready;  ///< If set, the job cannot run until this is true.
  std::function<void()> body;
  Ticket ticket = 0;
};

Ticket submit(Job job, std::function<void()> body = {});
bool finished(Ticket ticket);

/// The first unfinished job of a stream, or 0.
Ticket oldest_job(const Stream& stream);

/// Runs a job and all that must precede it. Returns false if one of them is not ready.
bool try_run(Ticket ticket);

/// Runs one job, at most, of those that this one needs. Makes polling loops end without making one poll
/// enough.
void make_progress(Ticket ticket);

void wait_for(Ticket ticket);
void wait_for(Stream& stream);
void wait_for_device(int device);
void wait_for_users_of(const void* address, size_t bytes);

/// Whether a job of this device has failed since the last time of asking.
bool take_failure(int device);

/// Whether this thread has begun a capture and not ended it.
bool is_capturing();
void begin_capture(Stream& stream);
std::vector<Job> end_capture(Stream& stream);

struct Event {
  int device;
  bool timed;
  Ticket ticket = 0;  ///< Of the latest record; 0 before the first.
  std::shared_ptr<std::chrono::steady_clock::time_point> time;

  void record(Stream& stream);
  /// By the host's clock, which says nothing about a GPU.
  float ms_since(const Event& start) const;
};

/// Makes later work on the stream follow the event's latest record.
void follow(Stream& stream, const Event& event);

}  // namespace gpusim
#pragma GCC visibility pop
