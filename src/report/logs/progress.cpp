#include "report/logs/progress.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <cmath>
#include <cstdio>

#include "report/logs/evaluation_report.hpp"

namespace pragmanet {
namespace {

constexpr double kRedrawMs = 200;
constexpr Index kBarWidth = 16;
constexpr Index kPlainLines = 10;

std::string minutes_and_seconds(double ms) {
  const Index seconds = std::llround(ms / 1000);
  return fmt::format("{}:{:02}", seconds / 60, seconds % 60);
}

}  // namespace

Progress::Progress(Index epochs, bool epoch_lines)
    : epochs_(epochs), epoch_lines_(epoch_lines), terminal_(isatty(STDERR_FILENO) == 1) {}

void Progress::on_step(const StepEvent& event) {
  images_ += event.result.images;
  loss_ += event.result.loss * event.result.images;
  ++taken_;
  const Index done = event.step + 1;
  const bool due = terminal_ ? taken_ == 1 || since_shown_.elapsed() >= kRedrawMs
                             : done % ceil_div(event.steps, kPlainLines) == 0;
  if (!due) return;

  const double share = static_cast<double>(done) / event.steps;
  const std::string figures =
      fmt::format("{:3.0f}%  loss {:.4f}  {:.0f} images/s  {} left", 100 * share, loss_ / images_,
                  1000 * images_ / since_shown_.lap(),
                  minutes_and_seconds(since_start_.elapsed() * (event.steps - done) / taken_));
  if (terminal_) {
    fmt::print(stderr, "\repoch {}/{} [{:<{}}] {}\x1b[K", event.epoch + 1, epochs_,
               std::string(std::llround(share * kBarWidth), '#'), kBarWidth, figures);
  } else {
    fmt::print(stderr, "step {}/{} {}\n", done, event.steps, figures);
  }
  images_ = 0;
  loss_ = 0;
}

void Progress::on_epoch(const EpochEvent& event) {
  erase_bar();
  if (epoch_lines_) {
    fmt::print("epoch {}/{}: loss {:.4f}, {:.1f} s, {:.0f} images/s{}\n", event.epoch + 1, event.epochs,
               event.loss, event.ms / 1000, 1000 * event.images / event.ms,
               event.test ? fmt::format("; {} {}", event.tested_on, summary_of(*event.test)) : "");
  }
  if (event.reached_target) fmt::print("the target is reached, so training stops\n");
  since_shown_.lap();  // Testing is no part of the next figure's images a second.
  images_ = 0;
  loss_ = 0;
  std::fflush(stdout);
}

void Progress::erase_bar() const {
  if (terminal_) std::fputs("\r\x1b[K", stderr);
}

}  // namespace pragmanet
