#include "device/queue.hpp"

#include <cstdlib>
#include <mutex>

#include "device/host/host.hpp"
#include "device/memory.hpp"
#include "device/runtime.hpp"

namespace pragmanet {
namespace {

bool offer_to_open_queue(const nvidia::Region& region) noexcept {
  return Queue::open() && Queue::open()->take(region);
}

/// The interface by which regions are caught is private to LLVM, so it is tried before it is trusted.
bool launches_rightly(const Device& device, nvidia::Card& card) {
  const Buffer answer = upload(device, std::vector<Index>{0});
  Queue queue(card, true);
  const auto echoed = [&] { return download(device, answer.data<Index>(), 1).front(); };
  {
    const Queue::Open open(&queue);
    runtime::echo(device.id, runtime::kEcho, answer.data<Index>(), -runtime::kEcho);
  }
  if (echoed() != 0) return false;  // The runtime has run it.
  queue.wait();
  return echoed() == runtime::kEcho;
}

struct Launcher {
  std::unique_ptr<nvidia::Card> card;
  std::string why_none;
};

Launcher make_launcher(const Device& device) {
  if (device.kind != Device::Kind::gpu) return {nullptr, "it is no GPU"};
  if (!is_first_choice("PRAGMANET_GPU_LAUNCH", "queued", "standard"))
    return {nullptr, "PRAGMANET_GPU_LAUNCH asks for that"};
  for (const std::string variable : {"OMP_NUM_TEAMS", "OMP_TEAMS_THREAD_LIMIT", "OMP_THREAD_LIMIT"}) {
    if (std::getenv(variable.c_str())) return {nullptr, variable + " is for the runtime to follow"};
  }
  if (!nvidia::catch_regions(offer_to_open_queue)) return {nullptr, "queues need Clang and an NVIDIA card"};
  auto card = std::make_unique<nvidia::Card>(device.id);
  if (!launches_rightly(device, *card))
    return {nullptr, "this compiler passes regions to its runtime in an unknown way"};
  return {std::move(card)};
}

const Launcher& launcher_of(const Device& device) {
  static std::mutex mutex;
  static auto& launchers =
      *new std::map<int, Launcher>;  // The driver may be gone before a destructor would run.
  const std::scoped_lock lock(mutex);
  if (!launchers.contains(device.id)) launchers[device.id] = make_launcher(device);
  return launchers[device.id];
}

}  // namespace

std::string Queue::why_not(const Device& device) { return launcher_of(device).why_none; }

std::unique_ptr<Queue> Queue::make(const Device& device, bool defers) {
  nvidia::Card* const card = launcher_of(device).card.get();
  return card ? std::make_unique<Queue>(*card, defers) : nullptr;
}

void* Queue::stream_of(const Device& device) {
  const nvidia::Card* const card = launcher_of(device).card.get();
  return card ? card->stream() : nullptr;
}

Queue::~Queue() {
  if (busy_) DRIVER_STATUS(cuStreamSynchronize, card_.stream());
}

void Queue::add(Command command) {
  held_.push_back(std::move(command));
  if (!defers_) flush();
}

bool Queue::take(const nvidia::Region& region) noexcept {
  try {
    const unsigned shared_bytes = std::exchange(next_shared_bytes_, 0);
    std::optional<Command> launch = card_.launch_of(region, shared_bytes);
    if (!launch && shared_bytes > 0)
      throw Error("a tile could not be queued; set PRAGMANET_GPU_LAUNCH=standard");
    launch ? add(std::move(*launch)) : wait();
    return launch.has_value();
  } catch (...) {
    failure_ = std::current_exception();
    return true;
  }
}

void Queue::copy(void* to, const void* from, Index bytes) {
  add({{}, [=, stream = card_.stream()](const Command&) { DRIVER(cuMemcpyAsync, to, from, bytes, stream); }});
}

void Queue::mark(Event& event) {
  if (!event) {
    void* made = nullptr;
    card_.make_current();
    DRIVER(cuEventCreate, &made, 0U);
    event.reset(made, [](void* own) { DRIVER_STATUS(cuEventDestroy_v2, own); });
  }
  held_.push_back(
      {{}, [event, stream = card_.stream()](const Command&) { DRIVER(cuEventRecord, event.get(), stream); }});
  flush();
}

void Queue::follow(const Event& event) {
  if (event)
    add({{}, [event, stream = card_.stream()](const Command&) {
           DRIVER(cuStreamWaitEvent, stream, event.get(), 0U);
         }});
}

double Queue::ms_between(const Event& start, const Event& end) {
  float ms = 0;
  DRIVER(cuEventElapsedTime, &ms, start.get(), end.get());
  return ms;
}

void Queue::flush() {
  const std::vector<Command> commands = std::exchange(held_, {});
  if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
  if (commands.empty()) return;
  busy_ = true;
  card_.make_current();
  if (defers_ && place_) {
    replays_[*place_].issue(card_, commands);
    ++place_->second;
  } else {
    for (const Command& command : commands) command.issue(command);
  }
}

void Queue::wait() {
  flush();
  if (std::exchange(busy_, false)) DRIVER(cuStreamSynchronize, card_.stream());
}

}  // namespace pragmanet
