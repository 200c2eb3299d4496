#include "backend/tuned/gpu/tuner/tuner.hpp"

#include <algorithm>
#include <cmath>

#include "core/checksum.hpp"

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

/// A product on scratch memory.
class Trial {
 public:
  Trial(const Engine& engine, ProductPass pass, const MappingPlan& plan, const Mapping* mapping,
        const ProductSize& size, Index most_chunks)
      : engine_(engine),
        pass_(pass),
        size_(size),
        outputs_(reach_of(plan.c_rows, size.rows) + size.columns),
        scalar_(pass == ProductPass::weight_gradient ? Scalar::float32 : engine.grid.scalar()),
        clock_(engine.device) {
    const auto elements = [&](const OperandPlan& operand, Index lines) {
      return std::max<Index>(reach_of(operand.lines, lines) + reach_of(operand.depth, size.depth), 0) + 1;
    };
    const Index carry = plan.a_windows.down + plan.a_windows.across,
                a_size = elements(plan.a, size.rows) + carry;
    job_ = {numbers(a_size, engine.grid.scalar()),
            numbers(elements(plan.b, size.columns), engine.grid.scalar()),
            {.c = numbers(outputs_, scalar_), .narrow = scalar_ == Scalar::bfloat16},
            static_cast<int>(size.rows),
            static_cast<int>(size.columns),
            static_cast<int>(size.depth)};
    job_.mapping = mapping;
    if (plan.pooled) job_.output.argmaxes = kept(Buffer(engine.device, outputs_)).data<Argmax>();
    if (carry > 0) job_.argmaxes = kept(upload(engine.device, std::vector<Argmax>(a_size))).data<Argmax>();
    if (most_chunks > 1) workspace_ = kept(Buffer(engine.device, Chunks(most_chunks, size).bytes())).data();
  }

  double ms_of(const Cut& cut) {
    return clock_.ms_of(
        [&] { run_product(engine_, pass_, cut, Chunks(cut.chunks, size_), job_, workspace_); });
  }

  /// Its end is where the tiles overhang.
  std::vector<float> result_of(const Cut& cut) {
    return end_of_result(engine_.device, job_.output.c, outputs_, scalar_, [&] { ms_of(cut); });
  }

 private:
  const Buffer& kept(Buffer buffer) { return buffers_.emplace_back(std::move(buffer)); }
  void* numbers(Index count, Scalar scalar) {
    return kept(small_integers(engine_.device, count, scalar)).data();
  }

  const Engine& engine_;
  ProductPass pass_;
  ProductSize size_;
  Index outputs_;
  Scalar scalar_;  // Of the result.
  std::vector<Buffer> buffers_;
  std::byte* workspace_ = nullptr;
  ProductJob job_;
  DeviceClock clock_;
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
                         plan.a.in_quads(engine.grid.scalar()) && plan.b.in_quads(engine.grid.scalar())};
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
