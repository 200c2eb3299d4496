#include "driver/launch.hpp"

#include <sched.h>
#include <xmmintrin.h>

#include <atomic>
#include <chrono>
#include <memory>
#include <mutex>
#include <thread>

#include "ptx/decoder.hpp"
#include "ptx/team.hpp"

namespace gpusim {
namespace {

using Clock = std::chrono::steady_clock;

// A launch that has run this long is worth more threads.
constexpr auto kLongLaunch = std::chrono::microseconds(500);
constexpr int kMaxWorkers = 16;

// A Team holds megabytes of buffers, so it is kept for later launches.
class TeamPool {
 public:
  std::unique_ptr<Team> take() {
    const std::lock_guard lock(mutex_);
    if (idle_.empty()) return std::make_unique<Team>();
    std::unique_ptr<Team> team = std::move(idle_.back());
    idle_.pop_back();
    return team;
  }
  void give_back(std::unique_ptr<Team> team) {
    const std::lock_guard lock(mutex_);
    idle_.push_back(std::move(team));
  }

 private:
  std::mutex mutex_;
  std::vector<std::unique_ptr<Team>> idle_;
};

// Runs the teams that nobody has taken yet, calling `between` after each.
Counts work(const Launch& launch, std::atomic<uint64_t>& next, auto between) {
  static TeamPool& pool = *new TeamPool;
  const unsigned host_mode = _mm_getcsr();
  _mm_setcsr(kDefaultFloatMode);
  std::unique_ptr<Team> team = pool.take();
  team->prepare(launch);
  for (uint64_t index; (index = next++) < launch.teams(); between()) team->run(index);
  const Counts counts = team->counts;
  pool.give_back(std::move(team));
  _mm_setcsr(host_mode);
  return counts;
}

int usable_cores() {
  cpu_set_t cores;
  return sched_getaffinity(0, sizeof cores, &cores) == 0 ? std::min(CPU_COUNT(&cores), kMaxWorkers) : 1;
}

}  // namespace

void check_shape(const Launch& launch) {
  const unsigned most = std::min(launch.kernel.max_threads, kMaxThreadsPerTeam);
  if (launch.teams() && launch.threads() && launch.threads() <= most &&
      launch.dynamic_shared_bytes <= launch.kernel.max_dynamic_shared_bytes)
    return;
  fail(format(
      "kernel %s: cannot launch %lu teams of %lu threads with %u bytes of dynamic shared memory; the limits "
      "are %u threads and %u bytes",
      readable_name(launch.kernel.name).c_str(), launch.teams(), launch.threads(),
      launch.dynamic_shared_bytes, most, launch.kernel.max_dynamic_shared_bytes));
}

void run(const Launch& launch) {
  decode(launch.kernel);
  const auto start = Clock::now();

  // Teams that might talk to each other run one by one, in order, so every run gives the same result.
  bool may_share = !launch.kernel.has_atomics && launch.kernel.calls.empty();
  std::atomic<uint64_t> next = 0;
  std::vector<std::thread> helpers;
  Counts helped[kMaxWorkers];
  Counts counts = work(launch, next, [&] {
    if (!may_share || Clock::now() - start < kLongLaunch) return;
    may_share = false;
    for (int i = 1, cores = usable_cores(); i < cores && next + 1 < launch.teams(); ++i)
      helpers.emplace_back([&, i] { helped[i] = work(launch, next, [] {}); });
  });
  for (std::thread& helper : helpers) helper.join();
  for (const Counts& part : helped) counts += part;
  count_launch(launch.kernel.name, counts, std::chrono::duration<double>(Clock::now() - start).count());
}

}  // namespace gpusim
