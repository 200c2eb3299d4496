#include "check/check.hpp"

#include "backend/registry.hpp"
#include "check/networks/networks.hpp"
#include "cli/options.hpp"
#include "core/error.hpp"
#include "core/text.hpp"
#include "io/yaml/document.hpp"
#include "run/placement.hpp"

namespace pragmanet::cli {
namespace {

std::vector<Device> devices_to_check(Placement placement, std::optional<Index> most) {
  const bool offloads = !choose_devices(placement, 1).front().is_host();
  std::vector<Device> devices = offloads ? offload_devices() : std::vector<Device>{};
  if (most && *most < std::ssize(devices)) devices.resize(*most);
  if (placement != Placement::gpu) devices.insert(devices.begin(), host_device());
  return devices;
}

struct Tally {
  Index passed = 0, failed = 0;
};

void check_backend(const std::shared_ptr<Backend>& backend, const Device& device, const Options& options,
                   Tally& tally) {
  for (const std::string& kernel : options.only ? std::vector{*options.only} : check::kernel_names()) {
    const Precision precision = backend->arithmetic().precision;
    const bool only_products_round =
        precision == Precision::tf32 || (precision == Precision::bf16 && device.is_host());
    constexpr std::array kProducts{Conv::kName, Dense::kName, Lstm::kName, TransposedConv::kName};
    if (only_products_round && std::ranges::count(kProducts, kernel) == 0) continue;
    const std::optional<check::Outcome> outcome = check::check_kernel(kernel, backend, device, options.quick);
    if (!outcome) continue;
    const Index failed = std::ssize(outcome->failures);
    fmt::print("  {:<6} {:<28} {} {:<10} {:>8}, largest error {:.1e}\n", failed > 0 ? "FAILED" : "ok",
               backend->description(), name_of(precision), kernel, counted(outcome->passed + failed, "case"),
               outcome->worst_error);
    for (const std::string& failure : outcome->failures) fmt::print("         {}\n", failure);
    std::fflush(stdout);
    tally.passed += outcome->passed;
    tally.failed += failed;
  }
}

void check_kernels(const Options& options, Tally& tally) {
  if (options.recipe.seed) throw UsageError("--seed goes with --networks");
  for (const Device& device : devices_to_check(options.placement.on, options.most_devices)) {
    fmt::print("{}\n", device.label());
    for (const std::string& name :
         options.placement.backends.empty() ? backend_names() : options.placement.backends) {
      for (const Precision precision : kPrecisions) {
        if (precision != options.placement.precision.value_or(precision)) continue;
        for (const auto& backend : make_every_form(name, device, precision))
          check_backend(backend, device, options, tally);
      }
    }
  }
}

void check_networks(Options options, Tally& tally) {
  if (options.only || options.quick ||
      options.placement.precision.value_or(Precision::fp32) != Precision::fp32)
    throw UsageError("--networks runs in fp32, and takes neither --only nor --quick");
  const bool on_host = options.placement.on == Placement::cpu || offload_devices().empty();
  options.placement.devices =
      std::min(options.most_devices.value_or(4), on_host ? 4 : std::ssize(offload_devices()));
  for (const Execution& execution : choose_executions(options)) {
    fmt::print("{} on up to {}, from {}\n", execution.backend, counted(options.placement.devices, "device"),
               execution.devices.front().label());
    for (Index i = 0; i < options.networks.value(); ++i) {
      const std::uint64_t seed = options.recipe.seed.value_or(1) + i;
      const Model model = check::random_model(seed);
      try {
        check::check_network(model, execution, seed);
        ++tally.passed;
      } catch (const Error& error) {
        fmt::print("FAILED --seed {}: {}\n{}\n", seed, error.what(), yaml_of(*model.spec));
        std::fflush(stdout);
        ++tally.failed;
      }
    }
  }
}

}  // namespace

void run_check(const Options& options) {
  Tally tally;
  options.networks ? check_networks(options, tally) : check_kernels(options, tally);
  if (tally.passed + tally.failed == 0)
    throw Error("no kernel here matches these options, so nothing was checked");
  fmt::print("{} passed, {} failed\n", tally.passed, tally.failed);
  if (tally.failed > 0)
    throw Error("{} failed; do not trust this build's results", counted(tally.failed, "case"));
}

}  // namespace pragmanet::cli
