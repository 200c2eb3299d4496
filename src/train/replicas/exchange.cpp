#include "train/replicas/exchange.hpp"

#include <algorithm>

namespace pragmanet {

Exchange::Exchange(cluster::Link& link, Index flat_size)
    : link_(link), flat_size_(flat_size), summed_(flat_size), thread_([this] { run(); }) {}

Exchange::~Exchange() {
  const std::scoped_lock lock(mutex_);
  if (memory_.data()) cluster::keep_for_good(memory_);
  stopping_ = true;
  changed_.notify_all();
}

void Exchange::begin(std::vector<float*> gradients, Buffer memory) {
  const std::scoped_lock lock(mutex_);
  gradients_ = std::move(gradients);
  memory_ = std::move(memory);
  final_.assign(gradients_.size(), 0);
  track_.clear();
  summed_ = 0;
  awaited_ = false;
}

void Exchange::announce(Index replica, Index end) {
  const std::scoped_lock lock(mutex_);
  final_[replica] = end;
  changed_.notify_all();
}

void Exchange::wait() {
  awaited_ = true;
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return summed_ == flat_size_ || failure_; });
  if (failure_) std::rethrow_exception(failure_);
}

void Exchange::run() {
  const Recording recording(track_);
  std::unique_lock lock(mutex_);
  const auto next = [&] { return Range{summed_, flat_size_}.block(0, cluster::kBucket); };
  while (!failure_) {
    changed_.wait(lock,
                  [&] { return stopping_ || (next().size() > 0 && std::ranges::min(final_) >= next().end); });
    if (stopping_) return;
    const Range bucket = next();
    std::exception_ptr failure;
    lock.unlock();
    try {
      sum(bucket);
    } catch (...) {
      failure = std::current_exception();
    }
    lock.lock();
    failure_ = failure;
    summed_ = bucket.end;
    if (summed_ == flat_size_ && !failure_) memory_ = {};
    changed_.notify_all();
  }
}

void Exchange::sum(Range bucket) {
  std::vector<float*> buckets = gradients_;
  for (float*& start : buckets) start += bucket.begin;
  // Until the step waits for it, it leaves the processor to the kernels.
  const auto pause = [&] {
    awaited_ ? std::this_thread::yield() : std::this_thread::sleep_for(std::chrono::microseconds(200));
    return !stopping_;
  };
  record({"sum over the ranks", Span::Kind::transfer, bytes_of<float>(bucket.size())},
         [&] { link_.sum(buckets, bucket.size(), pause); });
}

}  // namespace pragmanet
