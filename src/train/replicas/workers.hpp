#pragma once

#include <barrier>
#include <exception>
#include <functional>
#include <thread>
#include <vector>

#include "core/index.hpp"

namespace pragmanet {

/// Runs a task for each of `count` workers: on long-lived threads, one each, or else in turn.
class Workers {
 public:
  Workers(Index count, bool threaded);
  ~Workers();

  /// Returns when all have finished, and then throws the first failure, if there was one.
  void run(const std::function<void(Index)>& task);

 private:
  void attempt(Index worker);

  std::barrier<> turnstile_;
  const std::function<void(Index)>* task_ = nullptr;  // Null tells the threads to end.
  std::vector<std::exception_ptr> failures_;
  std::vector<std::jthread> threads_;  // For workers 1 and up; the caller is worker 0.
};

}  // namespace pragmanet
