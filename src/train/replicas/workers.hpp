#pragma once

#include <barrier>
#include <exception>
#include <functional>
#include <optional>
#include <thread>
#include <vector>

#include "device/device.hpp"
#include "device/host/cores.hpp"

namespace pragmanet {

/// Runs a task for each device, on a long-lived thread of its own. On the host each has a group of cores; or
/// if there can be none, they run in turn.
class Workers {
 public:
  explicit Workers(const std::vector<Device>& devices);
  ~Workers();

  /// Returns when all have finished, and then throws the first failure, if there was one.
  void run(const std::function<void(Index)>& task);

  /// That worker's group of cores, if it has one.
  std::optional<CoreGroup::Inside> enter(Index worker) const;

 private:
  void attempt(Index worker);

  std::vector<CoreGroup> groups_;
  Index thread_count_;
  std::barrier<> turnstile_;
  const std::function<void(Index)>* task_ = nullptr;  // Null tells the threads to end.
  std::vector<std::exception_ptr> failures_;
  std::vector<std::jthread> threads_;  // For workers 1 and up; the caller is worker 0.
};

}  // namespace pragmanet
