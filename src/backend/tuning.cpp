#include "backend/tuning.hpp"

#include <algorithm>

#include "core/half.hpp"
#include "core/random.hpp"
#include "device/stopwatch.hpp"

namespace pragmanet {

Index fastest_of(Index count, const std::function<double(Index)>& ms_of) {
  constexpr int kRounds = 5;
  constexpr double kPatienceMs = 100, kNoise = 0.03;
  std::vector<std::vector<double>> times(count);
  double spent = 0;
  for (int round = 0; round < kRounds && spent < kPatienceMs; ++round) {
    for (Index i = 0; i < count; ++i) spent += times[i].emplace_back(ms_of(i));
  }
  std::vector<double> medians(count);
  for (Index i = 0; i < count; ++i) {
    std::ranges::sort(times[i]);
    medians[i] = times[i][(times[i].size() - 1) / 2];
  }
  const auto best = std::ranges::min_element(medians);
  return *best < (1 - kNoise) * medians.front() ? best - medians.begin() : 0;
}

Buffer small_integers(const Device& device, Index count, Scalar scalar) {
  std::vector<float> values(std::min<Index>(count, 65521));
  for (Index i = 0; i < std::ssize(values); ++i)
    values[i] = static_cast<float>(Random::bits_of(count, i) % 7) - 3;
  Buffer buffer(device, bytes_of(scalar, count));
  scalar == Scalar::bfloat16 ? upload(device, buffer.data(), std::vector<Bf16>(values.begin(), values.end()))
                             : upload(device, buffer.data(), values);
  for (Index done = std::ssize(values); done < count; done *= 2) {
    copy_bytes(device, buffer.data() + bytes_of(scalar, done), device, buffer.data(),
               bytes_of(scalar, std::min(done, count - done)));
  }
  return buffer;
}

std::vector<float> end_of_result(const Device& device, void* result, Index count, Scalar scalar,
                                 const std::function<void()>& work) {
  const Index kept = std::min<Index>(count, 1 << 14);
  std::byte* const end = static_cast<std::byte*>(result) + bytes_of(scalar, count - kept);
  upload(device, end, std::vector<std::byte>(bytes_of(scalar, kept)));
  work();
  if (scalar == Scalar::float32) return download(device, array_at<float>(end, 0), kept);
  const std::vector<Bf16> values = download(device, array_at<Bf16>(end, 0), kept);
  return {values.begin(), values.end()};
}

double DeviceClock::ms_of(const std::function<void()>& work) {
  const Queue::Open open(queue_.get());
  const Stopwatch watch;
  if (queue_) queue_->mark(start_);
  work();
  if (!queue_) return watch.elapsed();
  queue_->mark(end_);
  queue_->wait();
  return Queue::ms_between(start_, end_);
}

}  // namespace pragmanet
