#include "driver/support.hpp"

#include <cxxabi.h>
#include <unistd.h>

#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <mutex>

namespace gpusim {

const Settings& settings() {
  // Like all state here it is never destroyed: the OpenMP runtime calls the driver during exit.
  static const Settings* const instance = [] {
    auto* s = new Settings;
    if (const char* text = std::getenv("GPUSIM_DEVICES")) s->devices = std::atoi(text);
    if (const char* text = std::getenv("GPUSIM_SM")) s->sm = std::atoi(text);
    if (const char* text = std::getenv("GPUSIM_STATS")) s->stats = std::atoi(text) != 0;
    if (const char* text = std::getenv("GPUSIM_PROFILED")) s->profiled = std::atoi(text) != 0;
    if (const char* text = std::getenv("GPUSIM_PTX")) s->ptx_file = text;
    if (const char* text = std::getenv("GPUSIM_LAUNCH_MARKER")) s->launch_marker = text;
    if (s->devices < 1 || s->devices > kMaxDevices)
      fail(format("the number of devices must be 1 to %d", kMaxDevices));
    return s;
  }();
  return *instance;
}

const Card& simulated_card() {
  static constexpr Card kCards[]{{60, 56, 1480, 4, 64, 48},       // P100
                                 {70, 80, 1530, 6, 96, 96},       // V100
                                 {80, 108, 1410, 40, 164, 163},   // A100
                                 {90, 132, 1980, 50, 228, 227}};  // H100
  for (const Card& card : kCards)
    if (card.sm == settings().sm) return card;
  fail(format("there is no card of sm_%d", settings().sm));
}

std::string readable_name(const std::string& symbol) {
  std::string name = symbol, line;
  int start = 0;
  std::sscanf(symbol.c_str(), "__omp_offloading_%*x_%*x_%n", &start);
  if (const size_t end = symbol.rfind("_l"); start && end != symbol.npos && end > size_t(start)) {
    name = symbol.substr(start, end - start);
    line = ":" + symbol.substr(end + 2);
  }
  if (char* text =
          name.starts_with("_Z") ? abi::__cxa_demangle(name.c_str(), nullptr, nullptr, nullptr) : nullptr) {
    name = text;
    std::free(text);
  }
  if (name.starts_with("void ")) name.erase(0, 5);
  if (name.ends_with(')')) {  // the list of parameters
    size_t at = name.size() - 1;
    for (int depth = 1; depth > 0 && at > 0;) --at, depth += (name[at] == ')') - (name[at] == '(');
    name.erase(at);
  }
  return name + line;
}

std::string format(const char* pattern, ...) {
  va_list arguments;
  va_start(arguments, pattern);
  char* text = nullptr;
  const int length = vasprintf(&text, pattern, arguments);
  va_end(arguments);
  if (length < 0) return pattern;
  std::string result(text, length);
  std::free(text);
  return result;
}

void fail(const std::string& message) {
  static std::mutex first_failure;
  first_failure.lock();
  std::fflush(stdout);
  std::fprintf(stderr, "gpusim: error: %s\n", message.c_str());
  _exit(kFailureStatus);
}

}  // namespace gpusim
