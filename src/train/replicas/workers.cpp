#include "train/replicas/workers.hpp"

namespace pragmanet {

Workers::Workers(Index count, bool threaded) : turnstile_(threaded ? count : 1), failures_(count) {
  for (Index worker = 1; threaded && worker < count; ++worker) {
    threads_.emplace_back([this, worker] {
      for (turnstile_.arrive_and_wait(); task_; turnstile_.arrive_and_wait()) {
        attempt(worker);
        turnstile_.arrive_and_wait();
      }
    });
  }
}

Workers::~Workers() {
  task_ = nullptr;
  turnstile_.arrive_and_wait();
}

void Workers::run(const std::function<void(Index)>& task) {
  if (threads_.empty()) {
    for (Index worker = 0; worker < std::ssize(failures_); ++worker) task(worker);
    return;
  }
  task_ = &task;
  turnstile_.arrive_and_wait();
  attempt(0);
  turnstile_.arrive_and_wait();
  for (const std::exception_ptr& failure : failures_) {
    if (failure) std::rethrow_exception(failure);
  }
}

void Workers::attempt(Index worker) {
  failures_[worker] = nullptr;
  try {
    (*task_)(worker);
  } catch (...) {
    failures_[worker] = std::current_exception();
  }
}

}  // namespace pragmanet
