#include "driver/streams.hpp"

#include <algorithm>
#include <map>
#include <ranges>
#include <set>
#include <utility>

#include "driver/memory.hpp"

namespace gpusim {
namespace {

constexpr std::byte kPoison{kFreshByte};

// The driver and the runtime have the same numbers for these.
constexpr int kInvalidHandle = 400, kStillQueued = 600;
constexpr std::uintptr_t kLegacyStream = 1, kPerThreadStream = 2;

// A real queue is finite too. The limit bounds the memory that hidden outputs take.
constexpr int kQueueDepth = 256;

// How much of a workspace a job overwrites. Callers may pass gigabytes.
constexpr size_t kScratchSpoiled = 1 << 20;

struct State {
  std::map<Ticket, Job> pending;
  Ticket last_ticket = 0;
  std::set<Stream*> streams;
  std::map<int, Stream> legacy_streams;
  std::set<int> failed_devices;
};

State& state() { return immortal<State>(); }

thread_local int captures_here = 0;

std::byte* host_view(const void* address, size_t bytes, int* device) {
  return Memory::instance().host_view(reinterpret_cast<std::uintptr_t>(address), bytes, device);
}

bool still_allocated(const JobOperand& operand) {
  int device;
  return operand.host == operand.address ||
         host_view(operand.address, operand.bytes, &device) == operand.host;
}

bool ranges_meet(const JobOperand& a, const JobOperand& b) {
  const auto first = reinterpret_cast<std::uintptr_t>(a.address),
             second = reinterpret_cast<std::uintptr_t>(b.address);
  return first < second + b.bytes && second < first + a.bytes;
}

bool touches(const Job& job, const JobOperand& range) {
  return std::ranges::any_of(job.operands,
                             [&](const JobOperand& operand) { return ranges_meet(operand, range); });
}

/// Whether two operands certainly share memory that one of them changes. Ranges with gaps may interleave
/// harmlessly.
bool conflict(const JobOperand& a, const JobOperand& b) {
  if (a.use == Use::read && b.use == Use::read) return false;
  return a.dense && b.dense ? ranges_meet(a, b) : a.address == b.address;
}

void check_overlaps(const Job& job) {
  for (const JobOperand& b : job.operands) {
    for (const JobOperand* a = job.operands.data(); a != &b; ++a) {
      const bool in_place = job.in_place.first == a->name && job.in_place.second == b.name &&
                            a->address == b.address && a->bytes == b.bytes;
      require(in_place || !conflict(*a, b), a->name, " and ", b.name, " overlap");
    }
  }
}

void hide(JobOperand& operand) {
  if (operand.use != Use::write || !operand.dense || !still_allocated(operand)) return;
  operand.hidden.assign(operand.host, operand.host + operand.bytes);
  poison(operand.host, operand.bytes);
}

void fail_job(const Job& job, std::string_view reason) {
  report(job.call, reason);
  job.stream->failed = true;
  state().failed_devices.insert(job.stream->device);
}

bool must_precede(const Job& earlier, const Job& later) {
  const Stream &a = *earlier.stream, &b = *later.stream;
  if (&a == &b || later.after == earlier.ticket) return true;
  return a.device == b.device && a.kind != b.kind && a.kind != Stream::Kind::non_blocking &&
         b.kind != Stream::Kind::non_blocking;
}

/// Follows the dependencies of a job to one that has none left.
Job& first_needed(Job& job) {
  for (auto& [ticket, earlier] : state().pending) {
    if (ticket == job.ticket) break;
    if (must_precede(earlier, job)) return first_needed(earlier);
  }
  return job;
}

/// Everything that had to precede the job has run, so nothing orders it with the older jobs that remain.
void check_races(const Job& job) {
  for (const auto& [ticket, earlier] : state().pending) {
    if (ticket == job.ticket) break;
    for (const JobOperand& mine : job.operands) {
      for (const JobOperand& theirs : earlier.operands) {
        if (!conflict(mine, theirs)) continue;
        return fail_job(job, text(mine.name, " races with ", theirs.name, " of an earlier ", earlier.call,
                                  " on another stream; order the two with an event"));
      }
    }
  }
}

/// Puts back the true contents of the job's operands. Returns the later outputs that must be hidden again.
std::vector<JobOperand*> reveal(Job& job) {
  std::vector<JobOperand*> outputs;
  for (auto it = state().pending.find(job.ticket); it != state().pending.end(); ++it) {
    for (JobOperand& operand : it->second.operands) {
      if (operand.hidden.empty() || !(job.is_kernel || touches(job, operand)) || !still_allocated(operand))
        continue;
      if (std::count(operand.host, operand.host + operand.bytes, kPoison) != std::ssize(operand.hidden)) {
        fail_job(it->second,
                 text(operand.name, " was written while this call was still queued; synchronise first"));
      }
      outputs.push_back(&operand);
    }
  }
  // Newest first: where outputs overlap, a newer one has saved only the NaN of an older one.
  for (JobOperand* operand : outputs | std::views::reverse) std::ranges::copy(operand->hidden, operand->host);
  for (JobOperand& own : job.operands) std::erase(outputs, &own);
  // Hiding every later output again after each kernel would take quadratic time.
  if (job.is_kernel) {
    for (JobOperand* operand : std::exchange(outputs, {})) operand->hidden.clear();
  }
  return outputs;
}

/// Runs a job that has no dependencies left, if it is ready.
bool execute(Job& job) {
  if (job.ready && !job.ready()) return false;
  check_races(job);
  const std::vector<JobOperand*> later_outputs = reveal(job);
  try {
    for (const JobOperand& operand : job.operands) {
      require(still_allocated(operand), operand.name,
              " was freed while this call was still queued; synchronise first");
      if (operand.use == Use::scratch) poison(operand.host, std::min(operand.bytes, kScratchSpoiled));
    }
    if (job.body) job.body();
  } catch (const Refusal& refusal) {
    fail_job(job, refusal.reason);
  }
  for (JobOperand* operand : later_outputs) hide(*operand);
  state().pending.erase(state().pending.find(job.ticket));
  return true;
}

/// Waits for the chosen jobs, newest first, which is the order most likely to expose a race between streams.
void wait_for_all(const std::function<bool(const Job&)>& chosen) {
  std::vector<Ticket> tickets;
  for (const auto& [ticket, job] : state().pending) {
    if (chosen(job)) tickets.push_back(ticket);
  }
  for (Ticket ticket : tickets | std::views::reverse) wait_for(ticket);
}

}  // namespace

void poison(void* memory, size_t bytes) { std::fill_n(static_cast<std::byte*>(memory), bytes, kPoison); }

CUstream_st* create_stream(int device, Stream::Kind kind) {
  // Never deleted: queued work outlives cudaStreamDestroy, and a stale handle stays recognisable.
  return reinterpret_cast<CUstream_st*>(*state().streams.insert(new Stream{device, kind}).first);
}

Stream& find_stream(CUstream_st* handle, int device, std::optional<int> status) {
  if (reinterpret_cast<std::uintptr_t>(handle) <= kLegacyStream) {
    return state().legacy_streams.try_emplace(device, Stream{device, Stream::Kind::legacy}).first->second;
  }
  if (reinterpret_cast<std::uintptr_t>(handle) == kPerThreadStream) {
    thread_local std::map<int, CUstream_st*> own_streams;
    if (!own_streams.contains(device)) own_streams[device] = create_stream(device, Stream::Kind::blocking);
    handle = own_streams[device];
  }
  Stream* const stream = reinterpret_cast<Stream*>(handle);
  if (!state().streams.contains(stream)) throw Refusal{status, "the stream was never created"};
  if (stream->destroyed) throw Refusal{status, "the stream has been destroyed"};
  return *stream;
}

Stream& stream_on(int device, CUstream_st* handle) {
  Stream& stream = find_stream(handle, device);
  require(stream.device == device, "the stream belongs to device ", stream.device, ", not to device ",
          device);
  return stream;
}

std::optional<int> device_of(const void* address) {
  int device;
  return host_view(address, 1, &device) ? std::optional(device) : std::nullopt;
}

std::byte* Job::add(JobOperand operand, std::optional<int> device) {
  if (operand.bytes == 0) return nullptr;
  const char* const name = operand.name;
  require(operand.address, name, " is null");
  const std::optional<int> owner = device_of(operand.address);
  const int expected = device.value_or(stream->device);
  require(owner.has_value(), name, " (", operand.address,
          ") is not in device memory: a host pointer, or freed");
  require(owner == expected, name, " is on device ", *owner, ", not on device ", expected);
  require(reinterpret_cast<std::uintptr_t>(operand.address) % operand.alignment == 0, name,
          " is not aligned to ", operand.alignment, " bytes");
  int ignored;
  operand.host = host_view(operand.address, operand.bytes, &ignored);
  require(operand.host, name, " needs ", operand.bytes, " bytes, which runs past the end of its allocation");
  return operands.emplace_back(std::move(operand)).host;
}

std::byte* Job::add_pinned(JobOperand operand) {
  operand.host = static_cast<std::byte*>(const_cast<void*>(operand.address));
  return operands.emplace_back(std::move(operand)).host;
}

Ticket submit(Job job, std::function<void()> body) {
  check_overlaps(job);
  if (body) job.body = std::move(body);
  if (job.stream->captured) {
    job.stream->captured->push_back(std::move(job));
    return 0;
  }
  const auto same_stream = [&](const Job& other) { return other.stream == job.stream; };
  if (std::ranges::count_if(state().pending | std::views::values, same_stream) >= kQueueDepth) {
    try_run(oldest_job(*job.stream));
  }
  const Ticket ticket = job.ticket = ++state().last_ticket;
  for (JobOperand& operand : job.operands) hide(operand);
  state().pending.emplace(ticket, std::move(job));
  return ticket;
}

bool finished(Ticket ticket) { return !state().pending.contains(ticket); }

Ticket oldest_job(const Stream& stream) {
  for (const auto& [ticket, job] : state().pending) {
    if (job.stream == &stream) return ticket;
  }
  return 0;
}

bool try_run(Ticket ticket) {
  while (!finished(ticket)) {
    if (!execute(first_needed(state().pending.at(ticket)))) return false;
  }
  return true;
}

void make_progress(Ticket ticket) {
  if (!finished(ticket) && !execute(first_needed(state().pending.at(ticket)))) let_others_run();
}

void wait_for(Ticket ticket) {
  while (!try_run(ticket)) let_others_run();
}

void wait_for(Stream& stream) {
  require(!stream.captured, "a stream cannot be waited for while it is being captured");
  if (stream.kind == Stream::Kind::legacy) submit(Job(stream));  // Draws in the blocking streams.
  wait_for_all([&](const Job& job) { return job.stream == &stream; });
}

void wait_for_device(int device) {
  require(!is_capturing(), "a device cannot be waited for during a capture");
  wait_for_all([&](const Job& job) { return job.stream->device == device; });
}

void wait_for_users_of(const void* address, size_t bytes) {
  wait_for_all([&](const Job& job) { return touches(job, {"", address, bytes, Use::read}); });
}

bool take_failure(int device) { return state().failed_devices.erase(device) > 0; }

bool is_capturing() { return captures_here > 0; }

void begin_capture(Stream& stream) {
  require(stream.kind != Stream::Kind::legacy, "the default stream cannot be captured");
  require(!stream.captured, "the stream is being captured already");
  stream.captured = std::make_shared<std::vector<Job>>();
  ++captures_here;
}

std::vector<Job> end_capture(Stream& stream) {
  require(stream.captured && is_capturing(), "this thread has begun no capture on the stream");
  --captures_here;
  return std::move(*std::exchange(stream.captured, nullptr));
}

void Event::record(Stream& stream) {
  using Clock = std::chrono::steady_clock;
  require_or(kInvalidHandle, device == stream.device, "the event belongs to device ", device,
             " and the stream to device ", stream.device);
  require(!stream.captured, "events in a capture are not simulated");
  // On an idle stream the time is now, so that an interval includes host work such as a target region.
  const bool idle = oldest_job(stream) == 0;
  time = std::make_shared<Clock::time_point>(Clock::now());
  ticket = submit(Job(stream), [idle, time = time] {
    if (!idle) *time = Clock::now();
  });
}

float Event::ms_since(const Event& start) const {
  for (const Event* event : {&start, this}) {
    require_or(kInvalidHandle, event->ticket && event->timed && event->device == device,
               "both events must have been recorded, on one device, with timing enabled");
    require_or(kStillQueued, finished(event->ticket), "an event is still queued; synchronise first");
  }
  return std::chrono::duration<float, std::milli>(*time - *start.time).count();
}

void follow(Stream& stream, const Event& event) {
  require(!stream.captured, "events in a capture are not simulated");
  Job job(stream);
  job.after = event.ticket;
  submit(std::move(job));
}

}  // namespace gpusim
