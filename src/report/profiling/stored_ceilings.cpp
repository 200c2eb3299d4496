#include "report/profiling/roofline.hpp"

#include <unistd.h>

#include <array>

#include "backend/registry.hpp"
#include "cluster/cluster.hpp"
#include "core/checksum.hpp"
#include "core/files.hpp"
#include "core/json.hpp"
#include "report/build.hpp"

namespace pragmanet {
namespace {

constexpr std::array kCeilingFields{
    std::pair{"fma_gflops", &Ceilings::fma_gflops}, std::pair{"tf32_gflops", &Ceilings::tf32_gflops},
    std::pair{"bf16_gflops", &Ceilings::bf16_gflops}, std::pair{"memory_gbs", &Ceilings::memory_gbs},
    std::pair{"launch_us", &Ceilings::launch_us}};

Path ceilings_file(const Execution& execution) {
  std::array<char, 256> host{};
  gethostname(host.data(), host.size() - 1);
  const Device& device = execution.devices.front();
  const std::string setting =
      fmt::format("{} {} {} {} {} {} {}", host.data(), device.label(),
                  make_backend("tuned", host_device(), {Precision::bf16})->description(), host_threads(),
                  cluster::place().local_size, build::kCompiler, build::kFlags);
  return cache_file(fmt::format("ceilings-{:08x}.json", checksum(setting)));
}

}  // namespace

std::optional<Ceilings> stored_ceilings(const Execution& execution) {
  try {
    const nlohmann::json stored = parse_json(read_file(ceilings_file(execution), 1 << 12));
    Ceilings ceilings;
    for (const auto& [name, field] : kCeilingFields)
      ceilings.*field = json_number(stored.at(name), kNonNegative);
    return ceilings;
  } catch (const std::exception&) {
    return std::nullopt;
  }
}

Ceilings measure_and_store_ceilings(const Execution& execution, int attempts) {
  const Ceilings measured = measure_ceilings(execution.devices.front(), attempts),
                 earlier = stored_ceilings(execution).value_or(measured);
  nlohmann::json best;
  for (const auto& [name, field] : kCeilingFields) {
    const auto [less, more] = std::minmax(measured.*field, earlier.*field);
    best[name] = field == &Ceilings::launch_us ? less : more;
  }
  try {
    if (cluster::place().local_rank == 0) replace_file(ceilings_file(execution), best.dump());
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): a read-only home costs only time.
  }
  return measured;
}

}  // namespace pragmanet
