#include "device/capture.hpp"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <array>
#include <cstdlib>

#include "core/text.hpp"
#include "device/nvidia/driver.hpp"
#include "device/nvtx/nvtx.hpp"

namespace pragmanet {
namespace {

/// Does nothing, and never waits long, if no perf is listening.
void tell_perf(std::string_view command) {
  constexpr int kPatienceMs = 2000;
  const char* control = std::getenv("PRAGMANET_PERF_CONTROL");
  if (!control) return;
  const std::vector<std::string> pipes = split(control, ',');
  const int commands = open(pipes.front().c_str(), O_WRONLY | O_NONBLOCK | O_APPEND);
  pollfd answers{open(pipes.back().c_str(), O_RDONLY | O_NONBLOCK), POLLIN, 0};
  std::array<char, 16> answer{};
  const bool heard = write(commands, command.data(), command.size()) > 0 &&
                     poll(&answers, 1, kPatienceMs) > 0 && read(answers.fd, answer.data(), answer.size()) > 0;
  if (!heard) notice("perf did not answer on the pipes of PRAGMANET_PERF_CONTROL");
  close(commands);
  close(answers.fd);
}

}  // namespace

Capture::Capture(bool on_gpu) : on_gpu_(on_gpu), range_(nvtx::start("profile")) {
  if (on_gpu_) nvidia::set_profiling(true);
  tell_perf("enable\n");
}

Capture::~Capture() {
  tell_perf("disable\n");
  if (on_gpu_) nvidia::set_profiling(false);
  nvtx::end(range_);
}

}  // namespace pragmanet
