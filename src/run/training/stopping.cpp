#include "run/training/stopping.hpp"

#include <algorithm>
#include <atomic>
#include <csignal>

#include "cluster/cluster.hpp"

namespace pragmanet::run {
namespace {

constexpr int kOutOfTime = SIGALRM;
constexpr double kLeastMarginMs = 500;  // To end the program in.

const Stopwatch since_start;
std::atomic<int> received = 0;

void hold(int signal) {
  struct sigaction action{};
  action.sa_handler = [](int number) { received = number; };
  action.sa_flags = static_cast<int>(SA_RESTART | (signal == SIGINT ? SA_RESETHAND : 0));
  sigaction(signal, &action, nullptr);
}

}  // namespace

void Stopping::hold_warnings() { hold(SIGUSR1); }

void Stopping::start_training() {
  for (const int signal : {SIGTERM, SIGINT}) hold(signal);
  since_asked_.lap();
}

void Stopping::end_training() {
  for (const int signal : {SIGTERM, SIGINT}) std::signal(signal, SIG_DFL);
}

bool Stopping::leaves(double ms) const {
  return received == 0 && !(seconds_ && since_start.elapsed() + ms > 1000 * *seconds_);
}

bool Stopping::is_due() {
  // The longest gap includes the end of an epoch, once there has been one.
  longest_gap_ms_ = std::max(longest_gap_ms_, since_asked_.lap());
  const bool late = seconds_ && since_start.elapsed() + longest_gap_ms_ + 2 * saving_ms_ + kLeastMarginMs >
                                    1000 * *seconds_;
  reason_ = std::ranges::max(cluster::each_ranks(received != 0 ? received.load() : late ? kOutOfTime : 0));
  return reason_ != 0;
}

std::string Stopping::reason() const {
  return reason_ == kOutOfTime ? "--max-time"
         : reason_ == SIGUSR1  ? "SIGUSR1"
         : reason_ == SIGINT   ? "SIGINT"
                               : "SIGTERM";
}

bool Stopping::was_planned() const { return reason_ == kOutOfTime || reason_ == SIGUSR1; }

}  // namespace pragmanet::run
