// Streams, events and graphs.
#include <utility>

#include "driver/api.hpp"
#include "driver/stats.hpp"

using namespace gpusim;

Stream& gpusim::stream_of(CUstream_st* handle) {
  // A stream that was created knows its device, and LLVM 19 uses those on threads that have no context.
  return find_stream(handle,
                     reinterpret_cast<std::uintptr_t>(handle) > 2 ? -1 : current_device(current_call));
}

namespace {

/// Its jobs keep the arguments that they were captured with.
using Graph = std::vector<Job>;

Result outcome_of(Stream& stream) { return std::exchange(stream.failed, false) ? kLaunchFailed : kSuccess; }

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

Result cuStreamCreate(CUstream_st** stream, unsigned non_blocking) {
  return locked(__func__, [&] {
    *stream = create_stream(current_device(current_call),
                            non_blocking ? Stream::Kind::non_blocking : Stream::Kind::blocking);
  });
}

Result cuStreamDestroy_v2(CUstream_st* stream) {
  return locked(__func__, [&] { stream_of(stream).destroyed = true; });
}

Result cuStreamSynchronize(CUstream_st* stream) {
  Result result = kSuccess;
  locked(__func__, [&] {
    count_call(HostCall::kWait);
    wait_for(stream_of(stream));
    result = outcome_of(stream_of(stream));
  });
  return result;
}

Result cuStreamQuery(CUstream_st* stream) {
  Result result = kSuccess;
  locked(__func__, [&] {
    const Ticket oldest = oldest_job(stream_of(stream));
    result = oldest ? kNotReady : outcome_of(stream_of(stream));
    make_progress(oldest);
  });
  return result;
}

Result cuCtxSynchronize() {
  return locked(__func__, [&] {
    count_call(HostCall::kWait);
    wait_for_device(current_device(current_call));
  });
}

// ---- Events ----

Result cuEventCreate(Event** event, unsigned flags) {
  constexpr unsigned kDisableTiming = 2;
  return answer(event, new Event{current_device(__func__), !(flags & kDisableTiming)});
}

Result cuEventDestroy_v2(Event* event) { return delete event, kSuccess; }
Result cuEventDestroy(Event* event) { return cuEventDestroy_v2(event); }

Result cuEventRecord(Event* event, CUstream_st* stream) {
  return locked(__func__, [&] { event->record(stream_of(stream)); });
}

Result cuStreamWaitEvent(CUstream_st* stream, Event* event, unsigned) {
  return locked(__func__, [&] { follow(stream_of(stream), *event); });
}

Result cuEventSynchronize(Event* event) {
  return locked(__func__, [&] {
    count_call(HostCall::kWait);
    wait_for(event->ticket);
  });
}

Result cuEventElapsedTime(float* ms, Event* start, Event* end) {
  return locked(__func__, [&] { *ms = end->ms_since(*start); });
}

// ---- Graphs ----

Result cuStreamBeginCapture_v2(CUstream_st* stream, int) {
  return locked(__func__, [&] { begin_capture(stream_of(stream)); });
}

Result cuStreamEndCapture(CUstream_st* stream, Graph** graph) {
  return locked(__func__, [&] { *graph = new Graph(end_capture(stream_of(stream))); });
}

Result cuGraphInstantiate_v2(Graph** executable, Graph* graph, void*, char*, size_t) {
  return answer(executable, new Graph(*graph));
}

Result cuGraphDestroy(Graph* graph) { return delete graph, kSuccess; }
Result cuGraphExecDestroy(Graph* graph) { return delete graph, kSuccess; }

Result cuGraphLaunch(Graph* graph, CUstream_st* handle) {
  return locked(__func__, [&] {
    count_call(HostCall::kGraphLaunch);
    for (Job job : *graph) {
      job.stream = &stream_on(job.stream->device, handle);
      submit(std::move(job));
    }
  });
}

// ---- For the stand-ins in vendor/ ----

void gpusim_count_wait() { count_call(HostCall::kWait); }

}  // extern "C"
#pragma GCC visibility pop
