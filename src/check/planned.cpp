#include "check/check.hpp"

#include <set>

#include "backend/registry.hpp"
#include "core/error.hpp"

namespace pragmanet::check {

namespace {

void require_correct_in(Precision precision, const Graph& graph, std::span<const Timer> timers,
                        const Device& device, const BackendOptions& options) {
  std::set<std::pair<std::string, std::string>> passed;  // Back end and kernel.
  for (const Timer& timer : timers) {
    if (timer.pass == Pass::weight_gradient || timer.pass == Pass::data_gradient) continue;
    if (timer.pass == Pass::reduce && timer.backend != "loops") continue;  // That is no kernel.
    const bool layer = timer.pass == Pass::forward;
    const std::string kernel(layer ? name_of(graph.layers()[timer.layers.begin].operation)
                             : timer.pass == Pass::update ? "update"
                                                          : "batch");
    if (passed.contains({timer.backend, kernel})) continue;
    const std::shared_ptr<Backend> backend =
        make_backend(timer.backend, device, {precision, options.deterministic, options.map_per_kernel});
    std::optional<Outcome> outcome = check_kernel(kernel, backend, device, true);
    if (outcome) {
      passed.emplace(timer.backend, kernel);
    } else if (layer) {
      auto [chain, ends] = graph.run_from(timer.layers.begin);
      chain.resize(std::ranges::upper_bound(ends, timer.layers.end) - ends.begin());
      outcome = check_cases({{timer.name, chain, 2, true, timer.layers.begin == 0}}, backend, device);
    }
    if (outcome && !outcome->failures.empty()) {
      throw Error("the {} kernel of {} is wrong, so nothing was timed: {}", kernel, timer.backend,
                  outcome->failures.front());
    }
  }
}

}  // namespace

void require_correct_kernels(const Graph& graph, std::span<const Timer> timers, const Device& device,
                             const BackendOptions& options) {
  require_correct_in(options.precision, graph, timers, device, options);
  // The layers that keep fp32 tensors have the kernels of tf32.
  if (options.precision == Precision::bf16)
    require_correct_in(Precision::tf32, graph, timers, device, options);
}

}  // namespace pragmanet::check
