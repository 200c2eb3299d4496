// Entering and refusing a call. One lock covers the whole simulator; `entry` takes it.
#pragma once

#include <functional>
#include <mutex>
#include <optional>
#include <sstream>
#include <string>
#include <string_view>

#pragma GCC visibility push(default)
namespace gpusim {

/// The one object of its type. It is never destroyed, since programs call CUDA from their own static
/// destructors.
template <class T>
T& immortal() {
  static T& object = *new T;
  return object;
}

std::string text(const auto&... parts) {
  std::ostringstream out;
  (out << ... << parts);
  return out.str();
}

/// Thrown to end a call. Without a status, the library's code for a bad argument is returned.
struct Refusal {
  std::optional<int> status;
  std::string reason;
};

void require(bool condition, const auto&... reason) {
  if (!condition) throw Refusal{std::nullopt, text(reason...)};
}

void require_or(int status, bool condition, const auto&... reason) {
  if (!condition) throw Refusal{status, text(reason...)};
}

void report(std::string_view call, std::string_view reason);

/// The function that this thread is in, and why its last refused call was refused.
inline thread_local const char* current_call = "";
inline thread_local char last_reason[512] = "";

/// Runs the body of an API function, turning a Refusal into one line on stderr and a status.
int entry(const char* call, int bad_argument, const std::function<void()>& body);

std::mutex& global_lock();

/// Releases the lock for a moment, so that other threads can do what this one is waiting for.
void let_others_run();

}  // namespace gpusim
#pragma GCC visibility pop
