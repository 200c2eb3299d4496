// The OpenMP runtime waits after every launch. A queue launches the same `target` regions itself, on one
// stream, and waits only when it is asked to. docs/gpu.md describes it.
#pragma once

#include <exception>
#include <map>
#include <memory>
#include <string>
#include <utility>

#include "core/index.hpp"
#include "device/device.hpp"
#include "device/nvidia/replay.hpp"

namespace pragmanet {

class Queue {
 public:
  using Command = nvidia::Command;

  /// A moment in a queue's work. It is made when it is first marked.
  using Event = nvidia::Handle;

  /// Why the device's regions are left to the OpenMP runtime; empty if it can have queues.
  static std::string why_not(const Device& device);

  /// Null if it can't. One that `defers` holds its commands back until a wait or a mark, so that it can
  /// replay them.
  static std::unique_ptr<Queue> make(const Device& device, bool defers = false);

  /// The cudaStream_t that all of the device's queues use, or null.
  static void* stream_of(const Device& device);

  Queue(nvidia::Card& card, bool defers) : card_(card), defers_(defers) {}
  Queue(const Queue&) = delete;
  /// Drops what it has held back, and waits for the rest.
  ~Queue();

  /// For as long as it lives, this thread's regions go to `queue`, if that isn't null. Whatever the runtime
  /// still does for the thread waits for the queue first, so the program's order holds.
  class Open {
   public:
    explicit Open(Queue* queue) : outer_(std::exchange(open_, queue)) {}
    Open(const Open&) = delete;
    ~Open() { open_ = outer_; }

   private:
    Queue* outer_;
  };

  static Queue* open() { return open_; }

  bool defers() const { return defers_; }

  /// Steps of the same `kind` are expected to repeat most of their commands.
  void begin_step(Index kind) { place_ = {kind, 0}; }
  void end_step() { place_.reset(); }

  void add(Command command);

  /// False if the runtime must run it. The queue has then been waited for.
  bool take(const nvidia::Region& region) noexcept;

  /// Call it once, before any copy between cards.
  void reach_peers() const { card_.reach_peers(); }

  /// Between cards, or a card and pinned memory.
  void copy(void* to, const void* from, Index bytes);

  /// The next region's teams each get so much dynamic shared memory.
  void share_in_next(unsigned bytes) { next_shared_bytes_ = bytes; }

  /// The event comes when all the work so far is done.
  void mark(Event& event);
  /// Later work waits for an event, which another card's queue may have marked.
  void follow(const Event& event);
  /// By the card's clock. Both must have been waited for.
  static double ms_between(const Event& start, const Event& end);

  /// Starts what it has held back.
  void flush();

  /// Returns when all its work is complete, and throws if any has failed.
  void wait();

 private:
  static inline thread_local Queue* open_ = nullptr;

  nvidia::Card& card_;
  bool defers_, busy_ = false;
  unsigned next_shared_bytes_ = 0;
  std::vector<Command> held_;
  std::exception_ptr failure_;                    // No exception can pass through a region.
  std::optional<std::pair<Index, Index>> place_;  // The kind of step, and the flushes so far in it.
  std::map<std::pair<Index, Index>, nvidia::Replay> replays_;
};

/// Runs `work` with a queue open, if the device can have one, and waits for it.
template <class Work>
void run_queued(const Device& device, const Work& work) {
  const std::unique_ptr<Queue> queue = Queue::make(device);
  const Queue::Open open(queue.get());
  work();
  if (queue) queue->wait();
}

}  // namespace pragmanet
