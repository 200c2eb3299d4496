#include "run/tile_cache.hpp"

#include <unistd.h>

#include "cluster/cluster.hpp"
#include "core/checksum.hpp"
#include "core/files.hpp"
#include "core/json.hpp"
#include "device/host/host.hpp"
#include "device/nvidia/driver.hpp"
#include "device/queue.hpp"
#include "device/runtime.hpp"
#include "report/build.hpp"

namespace pragmanet::run {
namespace {

/// A file that is missing or damaged has none, and its products are timed again.
TileChoices choices_in(const Path& file) {
  try {
    return parse_json(read_file(file, 16 << 20));
  } catch (const std::exception&) {
    return {};
  }
}

std::optional<Path> writable_tile_file(const Device& device) {
  const std::string setting =
      fmt::format("{} {} {} {} {} {} {} {}", device.name, nvidia::card_size(device.id).multiprocessors,
                  nvidia::driver_version(), Queue::why_not(device).empty(), build::kCommit, build::kCompiler,
                  build::kFlags, runtime::offload_flags());
  try {
    const Path file = cache_file(fmt::format("tiles-{:08x}.json", checksum(setting)));
    return access(file.parent_path().c_str(), W_OK) == 0 ? std::optional(file) : std::nullopt;
  } catch (const std::exception&) {
    return std::nullopt;
  }
}

}  // namespace

std::shared_ptr<Tuning> tuning_for(const Device& device, bool by_rule) {
  if (device.kind != Device::Kind::gpu) return nullptr;
  auto tuning = std::make_shared<Tuning>();
  if (!is_first_choice("PRAGMANET_GPU_TUNE", "on", "off") || by_rule || !cluster::place().is_root())
    return tuning;
  const std::optional<Path> file = writable_tile_file(device);
  if (!file) {
    notice(
        "a rule chooses the GPU's tiles, since timed choices could not be kept; set XDG_CACHE_HOME to a "
        "folder that can be written to");
    return tuning;
  }
  tuning->known = choices_in(*file);
  tuning->keep = [file = *file](TileChoices choices) {
    choices.merge(choices_in(file));  // Another run may have added some.
    try {
      replace_file(file, nlohmann::json(choices).dump(1));
    } catch (const Error& error) {
      notice(fmt::format("a later run may choose another tile: {}", error.what()));
    }
  };
  return tuning;
}

}  // namespace pragmanet::run
