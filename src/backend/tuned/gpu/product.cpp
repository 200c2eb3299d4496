#include "backend/tuned/gpu/product.hpp"

#include <algorithm>

#include "backend/tuned/gpu/tuner/tuner.hpp"
#include "device/queue.hpp"

namespace pragmanet::gpu {
namespace {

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

Buffer upload_mapping(const Engine& engine, const MappingPlan& plan) {
  const Device& device = engine.device;
  std::vector<Place> places;
  const auto add_operand = [&](const OperandPlan& operand) {
    return OperandMapping{add_axis(operand.lines, places), add_axis(operand.depth, places),
                          operand.in_quads(engine.grid.scalar())};
  };
  const Mapping mapping{add_operand(plan.a), add_operand(plan.b), add_axis(plan.c_rows, places),
                        plan.a_windows};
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

void run_product(const Engine& engine, ProductPass pass, const Cut& cut, const Chunks& chunks,
                 const ProductJob& job, std::byte* workspace) {
  constexpr std::array kByPrecision{multiply<Precision::fp32>, multiply<Precision::tf32>,
                                    multiply<Precision::bf16>};
  const Index used = std::min(chunks.count, job.depth / kShortestChunk);
  const ProductJob launched = used > 1 ? chunks.divert(job, used, workspace) : job;
  const int dynamic_bytes =
      engine.device.kind == Device::Kind::gpu ? kTileShapes[cut.shape].dynamic_bytes() : 0;
  const auto launch = [&] {
    if (dynamic_bytes > 0) Queue::open()->share_in_next(dynamic_bytes);
    kByPrecision.at(static_cast<std::size_t>(engine.precision))(engine.grid, pass, cut.shape, launched);
  };
  dynamic_bytes > 0 && !Queue::open() ? run_queued(engine.device, launch) : launch();
  if (used > 1) sum_chunks(engine.grid, launched, job.output);
}

Product::Product(const Engine& engine, ProductPass pass, const MappingPlan& plan, const ProductSize& largest,
                 bool may_chunk)
    : engine_(engine),
      pass_(pass),
      mapping_(upload_mapping(engine, plan)),
      cut_(choose_cut(engine, pass, plan, mapping_.data<Mapping>(), largest, may_chunk)),
      chunks_(cut_.chunks, largest) {}

void Product::run(ProductJob job, std::byte* workspace) const {
  job.mapping = mapping_.data<Mapping>();
  run_product(engine_, pass_, cut_, chunks_, job, workspace);
}

}  // namespace pragmanet::gpu
