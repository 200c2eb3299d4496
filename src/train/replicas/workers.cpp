#include "train/replicas/workers.hpp"

#include <omp.h>

namespace pragmanet {

Workers::Workers(const std::vector<Device>& devices)
    : groups_(CoreGroup::for_replicas(devices.front().is_host() ? std::ssize(devices) : 0)),
      thread_count_(devices.front().is_host() && groups_.empty() ? 1 : std::ssize(devices)),
      turnstile_(thread_count_),
      failures_(devices.size()) {
  for (Index worker = 1; worker < thread_count_; ++worker) {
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
  // Regions with no clause for their threads heed only this, which all host threads share.
  if (!groups_.empty()) omp_set_teams_thread_limit(groups_.front().threads());
  turnstile_.arrive_and_wait();
  attempt(0);
  turnstile_.arrive_and_wait();
  if (!groups_.empty()) omp_set_teams_thread_limit(host_threads());
  for (const std::exception_ptr& failure : failures_) {
    if (failure) std::rethrow_exception(failure);
  }
}

std::optional<CoreGroup::Inside> Workers::enter(Index worker) const {
  if (groups_.empty()) return std::nullopt;
  return std::optional<CoreGroup::Inside>(std::in_place, groups_[worker]);
}

void Workers::attempt(Index worker) {
  failures_[worker] = nullptr;
  const std::optional<CoreGroup::Inside> inside = enter(worker);
  try {
    (*task_)(worker);
  } catch (...) {
    failures_[worker] = std::current_exception();
  }
}

}  // namespace pragmanet
