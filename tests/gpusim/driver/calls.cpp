#include "driver/calls.hpp"

#include <chrono>
#include <cstdio>
#include <thread>

namespace gpusim {

void report(std::string_view call, std::string_view reason) {
  std::fputs(text("gpusim: ", call, ": ", reason, '\n').c_str(), stderr);
}

int entry(const char* call, int bad_argument, const std::function<void()>& body) {
  const std::lock_guard guard(global_lock());
  current_call = call;
  try {
    body();
    return 0;
  } catch (const Refusal& refusal) {
    report(call, refusal.reason);
    std::snprintf(last_reason, sizeof last_reason, "%s", refusal.reason.c_str());
    return refusal.status.value_or(bad_argument);
  }
}

std::mutex& global_lock() { return immortal<std::mutex>(); }

void let_others_run() {
  global_lock().unlock();
  std::this_thread::sleep_for(std::chrono::microseconds(500));
  global_lock().lock();
}

}  // namespace gpusim
