#include "backend/tuned/gpu/product.hpp"

#include <algorithm>
#include <limits>

namespace pragmanet::gpu {
namespace {

constexpr Index kMultiprocessors = 132;
constexpr Index kBusyWarps = 8;     // With fewer, a multiprocessor waits for memory and is no sooner done.
constexpr Index kWantedWarps = 16;  // For each multiprocessor, when chunks can provide them.
constexpr Index kShortestChunk = 256;
// Chunks cost a second launch, which only a long sum repays, and only if the tiles alone are few.
constexpr Index kLongestWholeSum = 1024;
constexpr Index kFewTiles = 2 * kMultiprocessors;  // Of 64 x 64.

// Times are in units of one warp's 32 x 32 multiply-adds, about 5 ns.
constexpr double kLaunchTime = 2000;
constexpr double kTimeToStoreAndAdd = 1.0 / 1500;  // One sum of one chunk.

double expected_time(const ProductSize& size, const TileShape& shape, Index tiles, Index chunks) {
  const Index warps = std::max(ceil_div(tiles * chunks, kMultiprocessors) * shape.warps(), kBusyWarps);
  const double multiplying =
      1.0 * warps * shape.warp_blocks * (ceil_div(size.depth, chunks) + kPanelDepth) / shape.rate;
  return multiplying +
         (chunks > 1 ? kLaunchTime + kTimeToStoreAndAdd * chunks * size.rows * size.columns : 0);
}

/// Appends the axis's table to `places`, unless a stride says it all.
Axis add_axis(const AxisPlan& plan, std::vector<Place>& places) {
  const auto period = static_cast<std::int32_t>(plan.places.size());
  const auto stride = static_cast<std::int32_t>(plan.stride);
  bool even = period == 0 || stride % period == 0;
  for (std::int32_t i = 0; i < period && even; ++i) {
    even = plan.places[i].bits == 0 && plan.places[i].offset == i * (stride / period);
  }
  if (even) return {Axis::kNoTable, 1, stride / std::max(period, 1), ~0U};
  places.insert(places.end(), plan.places.begin(), plan.places.end());
  return {static_cast<std::int32_t>(places.size()) - period, period, stride, ~0U / period};
}

}  // namespace

Buffer upload_mapping(const Device& device, const MappingPlan& plan) {
  std::vector<Place> places;
  const auto add_operand = [&](const OperandPlan& operand) {
    return OperandMapping{add_axis(operand.lines, places), add_axis(operand.depth, places),
                          operand.run % 4 == 0};
  };
  const Mapping mapping{add_operand(plan.a), add_operand(plan.b), add_axis(plan.c_rows, places)};
  Buffer buffer(device, bytes_of<Mapping>(1) + bytes_of<Place>(std::ssize(places)));
  upload(device, buffer.data(), std::vector{mapping});
  upload(device, buffer.data<Mapping>() + 1, places);
  return buffer;
}

ProductJob Chunks::divert(ProductJob job, Index used, std::byte* workspace) const {
  float* sums = array_at<float>(workspace, 0);
  job.output = {.c = sums, .row_sums = job.output.row_sums ? sums + Index{job.rows} * job.columns : nullptr};
  job.chunks = static_cast<int>(used);
  job.chunk_pitch = static_cast<int>(pitch);
  return job;
}

Cut choose_cut(const ProductSize& size, bool may_chunk, std::optional<int> shape) {
  const bool chunked = may_chunk && size.depth > kLongestWholeSum &&
                       ceil_div(size.rows, 64) * ceil_div(size.columns, 64) < kFewTiles;
  Cut best{};
  double best_time = std::numeric_limits<double>::infinity();
  for (int candidate = 0; candidate < std::ssize(kTileShapes); ++candidate) {
    if (candidate != shape.value_or(candidate)) continue;
    const TileShape& tile = kTileShapes[candidate];
    const Index tiles = ceil_div(size.rows, tile.rows()) * ceil_div(size.columns, tile.columns());
    const Index filling = kMultiprocessors * kWantedWarps / (tiles * tile.warps());
    for (const Index wanted : {Index{1}, filling / 2, filling}) {
      const Index chunks = chunked ? std::clamp<Index>(wanted, 1, size.depth / kShortestChunk) : 1;
      if (const double time = expected_time(size, tile, tiles, chunks); time < best_time) {
        best = {candidate, chunks};
        best_time = time;
      }
    }
  }
  return best;
}

Product::Product(const Engine& engine, ProductPass pass, const MappingPlan& plan, const ProductSize& largest,
                 bool may_chunk)
    : engine_(engine),
      pass_(pass),
      mapping_(upload_mapping(engine.device, plan)),
      cut_(choose_cut(largest, may_chunk, engine.shape)),
      chunks_(cut_.chunks, largest) {}

void Product::run(ProductJob job, std::byte* workspace) const {
  constexpr std::array kByPrecision{multiply<Precision::fp32>, multiply<Precision::tf32>,
                                    multiply<Precision::bf16>};
  const auto launch = kByPrecision[static_cast<std::size_t>(engine_.precision)];
  job.mapping = mapping_.data<Mapping>();
  const Index used = std::min(chunks_.count, job.depth / kShortestChunk);
  if (used <= 1) return launch(engine_.grid, pass_, cut_.shape, job);
  const ProductJob chunked = chunks_.divert(job, used, workspace);
  launch(engine_.grid, pass_, cut_.shape, chunked);
  sum_chunks(engine_.grid, chunked, job.output);
}

}  // namespace pragmanet::gpu
