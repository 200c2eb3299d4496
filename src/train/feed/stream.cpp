#include "train/feed/stream.hpp"

#include <algorithm>
#include <bit>

#include "device/host/host.hpp"
#include "device/memory.hpp"

namespace pragmanet {
namespace {

constexpr int kMostReaders = 16;

int reader_count() { return std::min(host_threads(), kMostReaders); }

}  // namespace

Stream::Stream(const Samples& samples, std::vector<std::int32_t> sequence, Index slice)
    : samples_(samples),
      sequence_(std::move(sequence)),
      capacity_(slice + std::max<Index>(slice, reader_count())),
      slots_(capacity_) {
  require_host_memory(1.0 * capacity_ * samples.sample_bytes(), "reading ahead");
  values_.resize(capacity_ * samples.sample_bytes());
  truth_.resize(capacity_ * samples.truth_size());
  for (int i = 0; i < reader_count(); ++i) threads_.emplace_back([this] { read_ahead(); });
}

Stream::~Stream() {
  const std::scoped_lock lock(mutex_);
  stopping_ = true;
  has_room_.notify_all();
}

void Stream::read_ahead() {
  Samples::Reader read;
  std::unique_lock lock(mutex_);
  while (true) {
    has_room_.wait(lock, [&] { return stopping_ || claimed_ < taken_ + capacity_; });
    if (stopping_ || claimed_ == std::ssize(sequence_)) return;
    const Index slot = claimed_ % capacity_, sample = sequence_[claimed_++];
    lock.unlock();
    Slot done{.ready = true};
    try {
      if (!read) read = samples_.reader();
      float* truth = truth_.data() + slot * samples_.truth_size();
      read(sample, &values_[slot * samples_.sample_bytes()], truth);
      if (!samples_.labels.empty()) *truth = std::bit_cast<float>(samples_.labels[sample]);
    } catch (...) {
      done.failure = std::current_exception();
    }
    lock.lock();
    slots_[slot] = done;
    has_sample_.notify_one();
  }
}

Index Stream::ready() {
  const std::scoped_lock lock(mutex_);
  Index end = taken_;
  while (end < claimed_ && slots_[end % capacity_].ready && !slots_[end % capacity_].failure) ++end;
  return end - taken_;
}

void Stream::take(Index count, const Device& device, std::byte* values, std::byte* truth) {
  std::unique_lock lock(mutex_);
  for (Index i = taken_; i < taken_ + count; ++i) {
    Slot& slot = slots_[i % capacity_];
    has_sample_.wait(lock, [&] { return slot.ready; });
    if (slot.failure) std::rethrow_exception(slot.failure);
    slot.ready = false;
  }
  lock.unlock();
  const Index value_bytes = samples_.sample_bytes(), truth_bytes = bytes_of<float>(samples_.truth_size());
  for (Index done = 0, run = 0; done < count; done += run) {  // The ring may end among them.
    const Index first = (taken_ + done) % capacity_;
    run = std::min(count - done, capacity_ - first);
    copy_bytes(device, values + done * value_bytes, host_device(), &values_[first * value_bytes],
               run * value_bytes);
    copy_bytes(device, truth + done * truth_bytes, host_device(),
               truth_.data() + first * samples_.truth_size(), run * truth_bytes);
  }
  lock.lock();
  taken_ += count;
  has_room_.notify_all();
}

}  // namespace pragmanet
