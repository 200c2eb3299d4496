// balance MODEL BATCH DATA THREADS...: how evenly `tuned` shares a training step among more threads than this
// machine has. The kernels are planned for those threads, and their pieces are timed one by one and then
// dealt out as OpenMP would. Work outside the pieces counts as serial. It knows nothing of a larger machine's
// memory or barriers.
#include <fmt/format.h>
#include <omp.h>

#include <map>
#include <numeric>
#include <queue>

#include "backend/tuned/cpu/parallel.hpp"
#include "data/data_set.hpp"
#include "io/model_file.hpp"
#include "train/replicas/replicas.hpp"
#include "train/training.hpp"

namespace pragmanet {
namespace {

/// One call of a kernel. Each time is the least of several steps.
struct Rehearsed {
  std::string name;
  double serial_ms;
  std::vector<std::vector<double>> regions;
};

struct Load {
  double work_ms = 0, busiest_ms = 0;
  double shared_ms = 0, planned_ms = 0;  ///< Likewise, were each region's pieces equal and nothing serial.
};

std::vector<Rehearsed> rehearse_step(Replicas& replicas, Index batch) {
  std::vector<cpu::RehearsedRegion> regions;
  replicas.begin_epoch(file_order(batch), {{0, batch}});
  cpu::rehearse_pieces(&regions);
  const StepResult& result = replicas.step({0, batch}, 0, 0);
  cpu::rehearse_pieces(nullptr);
  std::vector<Rehearsed> passes;
  for (const Span& span : result.devices.front().track) {
    if (span.kind != Span::Kind::kernel) continue;
    Rehearsed pass{span.name, to_ms(span.ns.size())};
    for (const auto& [start_ns, piece_ms] : regions) {
      if (start_ns < span.ns.begin || start_ns >= span.ns.end) continue;
      pass.regions.push_back(piece_ms);
      for (const double ms : piece_ms) pass.serial_ms -= ms + 2e-5;  // With the reading of the clock.
    }
    if (!pass.regions.empty()) passes.push_back(pass);
  }
  return passes;
}

void keep_least(std::vector<Rehearsed>& least, const std::vector<Rehearsed>& again) {
  for (std::size_t i = 0; i < least.size(); ++i) {
    least[i].serial_ms = std::clamp(again[i].serial_ms, 0.0, std::max(least[i].serial_ms, 0.0));
    for (std::size_t r = 0; r < least[i].regions.size(); ++r)
      std::ranges::transform(least[i].regions[r], again[i].regions[r], least[i].regions[r].begin(),
                             std::ranges::min);
  }
}

/// Whichever thread is free takes the next piece, and all wait at the end of a region.
void add_load(const Rehearsed& pass, int threads, Load& load) {
  load.work_ms += pass.serial_ms, load.busiest_ms += pass.serial_ms;
  for (const std::vector<double>& pieces : pass.regions) {
    std::priority_queue free_at(std::greater{}, std::vector<double>(threads));
    double end = 0;
    for (const double ms : pieces) {
      end = std::max(end, free_at.top() + ms);
      free_at.push(free_at.top() + ms);
      free_at.pop();
      load.work_ms += ms;
    }
    load.busiest_ms += end;
    load.planned_ms += ceil_div(std::ssize(pieces), threads) * std::reduce(pieces.begin(), pieces.end()) /
                       std::max<Index>(std::ssize(pieces), 1);
    load.shared_ms += std::reduce(pieces.begin(), pieces.end());
  }
}

void print_balance(const Model& model, const Samples& samples, const std::vector<int>& thread_counts) {
  constexpr int kFewestSteps = 3, kMostSteps = 12;
  constexpr double kPatienceMs = 20'000;
  const std::string whole = "(the step)";
  std::map<std::string, std::map<int, Load>> loads;
  for (const int threads : thread_counts) {
    set_host_threads(threads);
    omp_set_teams_thread_limit(1);  // For plain loops.
    Replicas replicas(model, {}, {.training = samples.count});
    replicas.set_weights(model.starting_weights());
    replicas.set_training_samples(samples);
    std::vector<Rehearsed> passes = rehearse_step(replicas, samples.count);
    const Stopwatch watch;
    for (int step = 1; step < kFewestSteps || (step < kMostSteps && watch.elapsed() < kPatienceMs); ++step)
      keep_least(passes, rehearse_step(replicas, samples.count));
    for (const Rehearsed& pass : passes) {
      for (const std::string& name : {pass.name, whole}) add_load(pass, threads, loads[name][threads]);
    }
  }
  fmt::print("{:<44}{:>14}  efficiency by the count of pieces and as timed, at {} threads\n", "kernel",
             "ms on a thread", fmt::join(thread_counts, ", "));
  for (const auto& [name, by_threads] : loads) {
    fmt::print("{:<44}{:>14.2f}", name, by_threads.begin()->second.work_ms);
    for (const auto& [threads, load] : by_threads)
      fmt::print("{:>7.0f}%{:>4.0f}%", 100 * load.shared_ms / threads / load.planned_ms,
                 100 * load.work_ms / threads / load.busiest_ms);
    fmt::print("\n");
  }
}

}  // namespace
}  // namespace pragmanet

int main(int count, char** words) try {
  using namespace pragmanet;
  if (count < 5) throw Error("usage: balance MODEL BATCH DATA THREADS...");
  const Model model = load_model(words[1]);
  std::vector<int> threads(count - 4);
  std::transform(words + 4, words + count, threads.begin(), [](const char* word) { return std::stoi(word); });
  const DataSet data = load_data({.root = words[3],
                                  .train = std::stol(words[2]),
                                  .test = 0,
                                  .shape = model.graph.input(),
                                  .picture = model.picture,
                                  .outputs = model.outputs()});
  print_balance(model, data.train, threads);
} catch (const std::exception& error) {
  fmt::print(stderr, "error: {}\n", error.what());
  return 1;
}
