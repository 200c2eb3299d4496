#include "backend/tuned/gpu/tuner/tuner.hpp"

#include <algorithm>
#include <cmath>

#include "core/checksum.hpp"
#include "core/random.hpp"
#include "device/queue.hpp"
#include "device/stopwatch.hpp"

namespace pragmanet::gpu {
namespace {

/// Chunks cost a second launch, which only a long sum repays.
constexpr Index kLongestWholeSum = 1024;

/// The largest offset of the first `count` indices.
Index reach_of(const AxisPlan& axis, Index count) {
  if (count == 0) return 0;
  return std::ranges::max(axis.places, {}, &Place::offset).offset +
         (count - 1) / std::ssize(axis.places) * axis.stride;
}

/// Small whole numbers, whose sums are the same in any order. Zeros would run faster than real data.
Buffer noise(const Device& device, Index count) {
  std::vector<float> values(std::min<Index>(count, 65521));
  for (Index i = 0; i < std::ssize(values); ++i)
    values[i] = static_cast<float>(Random::bits_of(count, i) % 7) - 3;
  Buffer buffer(device, bytes_of<float>(count));
  upload(device, buffer.data(), values);
  for (Index done = std::ssize(values); done < count; done *= 2)
    copy_bytes(device, buffer.data<float>() + done, device, buffer.data(),
               bytes_of<float>(std::min(done, count - done)));
  return buffer;
}

/// A product on scratch memory.
class Trial {
 public:
  Trial(const Engine& engine, ProductPass pass, const MappingPlan& plan, const Mapping* mapping,
        const ProductSize& size, Index most_chunks)
      : engine_(engine),
        pass_(pass),
        size_(size),
        outputs_(reach_of(plan.c_rows, size.rows) + size.columns),
        a_(operand(plan.a, size.rows)),
        b_(operand(plan.b, size.columns)),
        c_(noise(engine.device, outputs_)),
        row_sums_(engine.device, pass == ProductPass::weight_gradient ? bytes_of<float>(size.rows) : 0),
        argmaxes_(engine.device, plan.pooled ? outputs_ : 0),
        workspace_(engine.device, most_chunks > 1 ? Chunks(most_chunks, size).bytes() : 0),
        job_{a_.data<float>(),
             b_.data<float>(),
             {.c = c_.data<float>(),
              .argmaxes = argmaxes_.data<Argmax>(),
              .row_sums = row_sums_.data<float>()},
             static_cast<int>(size.rows),
             static_cast<int>(size.columns),
             static_cast<int>(size.depth),
             mapping},
        queue_(Queue::make(engine.device, true)) {}

  /// By the card's clock if it can be read, and otherwise by the host's.
  double ms_of(const Cut& cut) {
    const Queue::Open open(queue_.get());
    const Stopwatch watch;
    if (queue_) queue_->mark(start_);
    run_product(engine_, pass_, cut, Chunks(cut.chunks, size_), job_, workspace_.data());
    if (!queue_) return watch.elapsed();
    queue_->mark(end_);
    queue_->wait();
    return Queue::ms_between(start_, end_);
  }

  /// The end of the result, where the tiles overhang.
  std::vector<float> result_of(const Cut& cut) {
    const Index count = std::min<Index>(outputs_, 1 << 14);
    float* const end = c_.data<float>() + outputs_ - count;
    upload(engine_.device, end, std::vector<float>(count));
    ms_of(cut);
    return download(engine_.device, end, count);
  }

 private:
  Buffer operand(const OperandPlan& plan, Index lines) const {
    return noise(engine_.device,
                 std::max<Index>(reach_of(plan.lines, lines) + reach_of(plan.depth, size_.depth), 0) + 1);
  }

  const Engine& engine_;
  ProductPass pass_;
  ProductSize size_;
  Index outputs_;
  Buffer a_, b_, c_, row_sums_, argmaxes_, workspace_;
  ProductJob job_;
  Queue::Event start_, end_;
  std::unique_ptr<Queue> queue_;
};

/// Comparing their results also warms them up.
Cut fastest_cut(Trial& trial, const std::vector<Cut>& cuts) {
  const std::vector<float> expected = trial.result_of(cuts.front());
  // Only sums beyond 2^24 are rounded.
  const auto agrees = [](float a, float b) { return std::abs(a - b) <= 1e-4F * std::abs(a); };
  for (const Cut& cut : std::span(cuts).subspan(1)) {
    if (!std::ranges::equal(expected, trial.result_of(cut), agrees))
      throw Error("the tiles {} and {} disagree on this card; run 'check', or use --backend loops",
                  name_of(cuts.front()), name_of(cut));
  }
  return cuts[fastest_of(std::ssize(cuts), [&](Index i) { return trial.ms_of(cuts[i]); })];
}

/// Products of one size differ in their mappings, and so in what the caches make of them.
std::string name_of_product(const Engine& engine, ProductPass pass, const MappingPlan& plan,
                            const ProductSize& size) {
  constexpr std::array kPasses{"forward", "data gradient", "weight gradient"};
  std::uint32_t sum = 0;
  for (const AxisPlan* axis : {&plan.a.lines, &plan.a.depth, &plan.b.lines, &plan.b.depth, &plan.c_rows})
    sum = checksum(axis->places, checksum(std::array{axis->stride}, sum));
  return fmt::format("{} {} {} x {} x {} {:08x}", name_of(engine.precision),
                     kPasses.at(static_cast<std::size_t>(pass)), size.rows, size.columns, size.depth, sum);
}

}  // namespace

Cut choose_cut(const Engine& engine, ProductPass pass, const MappingPlan& plan, const Mapping* mapping,
               const ProductSize& size, bool may_chunk) {
  const CutLimits limits{may_chunk && size.depth > kLongestWholeSum ? size.depth / kShortestChunk : 1,
                         plan.a.in_quads() && plan.b.in_quads()};
  const std::vector<Cut> cuts = candidate_cuts(engine, size, limits);
  if (!engine.tuning) return cuts.front();
  Tuning& tuning = *engine.tuning;
  const std::string name = name_of_product(engine, pass, plan, size);
  std::optional<Cut> cut;
  for (const TileChoices* choices : {&tuning.used, &tuning.known}) {
    if (!cut && choices->contains(name)) cut = cut_named(choices->at(name), engine, limits);
  }
  if (!cut && tuning.keep) {
    try {
      Trial trial(engine, pass, plan, mapping, size, std::ranges::max(cuts, {}, &Cut::chunks).chunks);
      cut = fastest_cut(trial, cuts);
      tuning.keep({{name, name_of(*cut)}});
    } catch (const OutOfMemory&) {
      cut = cuts.front();  // A slice that large won't fit either, and the next plan is for a smaller one.
    }
  }
  tuning.used[name] = name_of(cut.value_or(cuts.front()));
  return cut.value_or(cuts.front());
}

}  // namespace pragmanet::gpu
