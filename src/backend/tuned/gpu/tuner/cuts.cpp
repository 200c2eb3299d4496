#include "backend/tuned/gpu/tuner/cuts.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <tuple>
#include <utility>

#include "core/spec/bounds.hpp"

namespace pragmanet::gpu {
namespace {

constexpr Index kBusyWarps = 8;     // With fewer, a multiprocessor waits for memory and is no sooner done.
constexpr Index kWantedWarps = 16;  // For each multiprocessor, when chunks can provide them.
constexpr std::size_t kMostCandidates = 12;

// Times are in units of one warp's 32 x 32 multiply-adds, about 5 ns.
constexpr double kLaunchTime = 2000;
constexpr double kTimeToStoreAndAdd = 1.0 / 1500;  // One sum of one chunk.

Index tiles_of(const ProductSize& size, const TileShape& shape) {
  return ceil_div(size.rows, shape.rows()) * ceil_div(size.columns, shape.columns());
}

double expected_time(const Engine& engine, const ProductSize& size, const Cut& cut) {
  const TileShape& shape = kTileShapes[cut.shape];
  const Index teams = ceil_div(tiles_of(size, shape) * cut.chunks, engine.multiprocessors);
  const Index blocks = std::max(teams * shape.warps(), kBusyWarps) * shape.blocks_down * shape.blocks_across;
  return 1.0 * blocks * (ceil_div(size.depth, cut.chunks) + kPanelWords) / shape.rate +
         (cut.chunks > 1 ? kLaunchTime + kTimeToStoreAndAdd * cut.chunks * size.rows * size.columns : 0);
}

}  // namespace

std::string name_of(const TileShape& shape) {
  return fmt::format("{} x {}{}", shape.rows(), shape.columns(), shape.in_waves ? " in waves" : "");
}

std::string name_of(const Cut& cut) {
  return fmt::format("{} / {}", name_of(kTileShapes[cut.shape]), cut.chunks);
}

std::optional<Cut> cut_named(const std::string& text, const Engine& engine, const CutLimits& limits) {
  const Index chunks = kCount.parse(text.substr(text.rfind(' ') + 1)).value_or(1);
  for (Cut cut{0, chunks}; cut.shape < std::ssize(kTileShapes); ++cut.shape) {
    if (name_of(cut) == text && limits.allow(cut) && engine.can_run(kTileShapes[cut.shape])) return cut;
  }
  return std::nullopt;
}

std::vector<Cut> candidate_cuts(const Engine& engine, const ProductSize& size, const CutLimits& limits) {
  const std::optional<int> only =
      engine.shape && limits.allow({*engine.shape, 1}) ? engine.shape : std::nullopt;
  std::vector<Cut> cuts;
  for (int shape = 0; shape < std::ssize(kTileShapes); ++shape) {
    const TileShape& tile = kTileShapes[shape];
    if (shape != only.value_or(shape) || !engine.can_run(tile) || !limits.allow({shape, 1})) continue;
    const Index filling = engine.multiprocessors * kWantedWarps / (tiles_of(size, tile) * tile.warps());
    for (const Index wanted : {Index{1}, filling / 4, filling / 2, filling}) {
      const Cut cut{shape, std::clamp<Index>(wanted, 1, limits.most_chunks)};
      if (std::ranges::count(cuts, cut) == 0) cuts.push_back(cut);
    }
  }
  std::ranges::sort(cuts, {}, [&](const Cut& cut) {
    return std::tuple(expected_time(engine, size, cut), cut.shape, cut.chunks);
  });
  // The estimates are rough, so each shape's best is kept, however it ranks.
  std::array<bool, kTileShapes.size()> seen{};
  std::vector<Cut> kept, others;
  for (const Cut& cut : cuts) (std::exchange(seen[cut.shape], true) ? others : kept).push_back(cut);
  kept.insert(kept.end(), others.begin(),
              others.begin() + std::min(others.size(), kMostCandidates - kept.size()));
  return kept;
}

}  // namespace pragmanet::gpu
