#include <gmock/gmock.h>

#include "backend/loops/backend.hpp"
#include "backend/tuned/cpu/backend.hpp"
#include "backend/tuned/cpu/gemm/product.hpp"
#include "backend/tuned/cpu/tiles/make_tiles.hpp"
#include "check/check.hpp"
#include "check/compare.hpp"
#include "check/guarded_array.hpp"
#include "core/random.hpp"

namespace pragmanet::cpu {

extern const Bf16Unit kEmulatedAmx, kEmulatedAvx512Bf16;

namespace {

/// AVX-512's geometry in portable code, for processors that can't run the real thing.
struct SixteenLanes : LaneByLane<16> {
  static constexpr int kTileVectors = 4;
  static constexpr Index kDepthBlock = 384;
};

constexpr Tiles kSixteenLanes = make_tiles<SixteenLanes>("sixteen lanes");

TEST(CpuKernels, PassEveryCaseWithSixteenLanes) {
  for (const char* kernel :
       {"conv", "maxpool", "avgpool", "dense", "activation", "lrn", "batchnorm", "lstm"}) {
    const check::Outcome outcome =
        check::check_kernel(kernel, make_backend(kSixteenLanes), host_device(), false).value();
    EXPECT_THAT(outcome.failures, testing::IsEmpty()) << kernel;
  }
}

check::Case random_convolution(std::uint64_t seed) {
  auto draw = [random = Random(seed, Random::Purpose::check), counter = 0](Index least, Index most) mutable {
    return least + random.below(most - least + 1, counter++);
  };
  const auto slide = [&] {
    return Slide{draw(1, 5), draw(1, 3), draw(0, 3), draw(0, 3), draw(0, 3) ? 1 : 2};
  };
  const Window window{draw(0, 3) ? Slide{} : Slide{draw(1, 3), draw(1, 2), draw(0, 1), draw(0, 1)}, slide(),
                      slide()};
  const Index groups = draw(0, 3) ? 1 : draw(2, 3);
  const Shape input{groups * draw(1, 20), window.height.span() + draw(0, 9), window.width.span() + draw(0, 9),
                    window.depth.size == 1 ? 1 : window.depth.size + draw(0, 2)};
  const Conv conv{input,          groups * draw(1, 40),
                  window,         draw(0, 1) ? Activation::relu : Activation::none,
                  draw(0, 3) > 0, groups};
  check::Case test{"", {conv}, draw(1, 5), false, draw(0, 3) == 0};
  const Window pool{draw(2, 3), draw(1, 3), 1};
  if (draw(0, 1)) test.chain.emplace_back(MaxPool{conv.output(), pool});
  return test;
}

/// Of 3 or 5 taps an axis and enough channels, before a pooling that may be fused.
check::Case random_winograd(std::uint64_t seed) {
  auto draw = [random = Random(seed, Random::Purpose::check), counter = 0](Index least, Index most) mutable {
    return least + random.below(most - least + 1, counter++);
  };
  const bool volume = draw(0, 3) == 0;
  const Index taps = volume || draw(0, 3) ? 3 : 5;
  const auto slide = [&] { return Slide{taps, 1, draw(0, 3), draw(0, 3)}; };
  const auto halving = [&] { return Slide{2, 2, draw(0, 1), draw(0, 1)}; };
  const Conv conv{{draw(16, 35), taps + draw(1, 6), taps + draw(1, 6), volume ? draw(4, 5) : 1},
                  draw(16, 70),
                  {volume ? slide() : Slide{}, slide(), slide()},
                  draw(0, 1) ? Activation::relu : Activation::none,
                  draw(0, 3) > 0};
  check::Case test{"", {conv}, draw(1, 3), false, draw(0, 3) == 0};
  if (draw(0, 2))
    test.chain.emplace_back(MaxPool{conv.output(), {volume ? halving() : Slide{}, halving(), halving()}});
  return test;
}

/// What the back end says of the kernel that `run_chain` will get.
bool is_exact(const check::Case& test, const check::Trial& trial) {
  return make_backend(chosen_tiles())
      ->plan(test.chain, {.slice = test.samples + (trial.add ? check::kSpareSamples : 0),
                          .fuse = trial.fuse,
                          .weight_gradient = trial.backward,
                          .training = trial.backward})
      ->needs()
      .exact;
}

TEST(CpuKernels, AreExactOnRandomConvolutionsButForWinogradsLargerCells) {
  const Planner oracle(loops::make_backend<double>(host_device()), host_device());
  std::vector<const Tiles*> all_tiles = runnable_tiles();
  all_tiles.push_back(&kSixteenLanes);
  Index rounded = 0;
  for (std::uint64_t seed = 0; seed < 280; ++seed) {
    const check::Case test = seed < 200 ? random_convolution(seed) : random_winograd(seed);
    const check::Trial trial{.backward = seed % 7 != 0, .add = seed % 2 == 0, .fuse = seed % 3 != 0};
    const bool exact = is_exact(test, trial);
    rounded += exact ? 0 : 1;
    const check::Inputs inputs(test, exact ? check::Numbers::integers : check::Numbers::reals, seed);
    const auto expected = check::run_chain(test, inputs, trial, oracle, host_device(), Scalar::float64);
    for (const Tiles* tiles : all_tiles) {
      const Planner tuned(make_backend(*tiles), host_device());
      EXPECT_NO_THROW(
          check::compare(check::run_chain(test, inputs, trial, tuned, host_device(), Scalar::float32),
                         expected, exact ? 0 : check::tolerance_for(Precision::fp32, false)))
          << tiles->name << ", seed " << seed;
    }
  }
  EXPECT_THAT(rounded, testing::AllOf(testing::Ge(10), testing::Le(70)));
}

TEST(CpuKernels, AreExactInBf16OnRandomConvolutionsOfSmallIntegers) {
  const Planner oracle(loops::make_backend<double>(host_device()), host_device());
  std::vector<const Bf16Unit*> units = bf16_units();
  units.insert(units.end(), {&kEmulatedAmx, &kEmulatedAvx512Bf16});
  for (std::uint64_t seed = 0; seed < 80; ++seed) {
    const check::Case test = random_convolution(seed);
    const check::Trial trial{.backward = seed % 7 != 0, .add = seed % 2 == 0, .fuse = seed % 3 != 0};
    if (!is_exact(test, trial)) continue;
    const check::Inputs inputs(test, check::Numbers::integers, seed);
    const auto expected = check::run_chain(test, inputs, trial, oracle, host_device(), Scalar::float64);
    for (const Bf16Unit* unit : units) {
      const Planner tuned(make_backend(chosen_tiles(), unit), host_device());
      EXPECT_NO_THROW(check::compare(
          check::run_chain(test, inputs, trial, tuned, host_device(), Scalar::float32), expected, 0))
          << unit->name << ", seed " << seed;
    }
  }
}

TEST(Product, RoundsEachOperandToTheNearestBf16AndSumsInFp32) {
  constexpr Index kDepth = 1301;
  Tiles tiles = chosen_tiles();
  tiles.bf16 = &kEmulatedAmx;
  const Product product(tiles, {{0}, offsets({{kDepth, 0}}), offsets({{kDepth, 0}}), {0, 1, 2}, {0}},
                        Product::ReadA::in_place, {});
  const check::GuardedArray workspace(host_device(), product.workspace_bytes());
  const float a = 1 + 0x1p-9F;
  const std::array b{1 + 0x1p-8F, 1 + 0x3p-8F, 1 + 0x3p-9F};  // Two ties, which go to even.
  std::array<float, 3> c{};
  product.run({&a, b.data(), c.data(), 1, kDepth, {}}, workspace.data());
  EXPECT_THAT(c, testing::ElementsAre(kDepth, kDepth * (1 + 0x1p-6F), kDepth * (1 + 0x1p-7F)));
}

#if defined(__x86_64__) || defined(__aarch64__)
TEST(CpuKernels, FlushSubnormalsAndLeaveTheCallersModeAlone) {
  const volatile float tiny = std::numeric_limits<float>::min();
  std::vector<float> halves(64, 1);
  for_each_piece(std::ssize(halves), [&](Index piece, int) { halves[piece] = tiny / 2; });
  EXPECT_THAT(halves, testing::Each(0));
  EXPECT_GT(tiny / 2, 0);
}
#endif

TEST(CpuKernels, BatchNormKeepsItsDigitsBesideALargeMeanAndAFirstPixelThatStandsOut) {
  const check::Case test{"", {BatchNorm{{3, 61, 67}}}, 5};
  check::Inputs inputs(test, check::Numbers::reals, 1);
  for (double& x : inputs.x) x = static_cast<float>(30 + x);
  std::fill_n(inputs.x.begin(), 3, 300);
  const Planner oracle(loops::make_backend<double>(host_device()), host_device());
  const Planner tuned(make_backend(chosen_tiles()), host_device());
  EXPECT_NO_THROW(check::compare(check::run_chain(test, inputs, {}, tuned, host_device(), Scalar::float32),
                                 check::run_chain(test, inputs, {}, oracle, host_device(), Scalar::float64),
                                 1e-5));
}

TEST(CpuKernels, ShowAWeightThatIsNotFiniteEvenIfOnlyZerosMeetIt) {
  const check::Case test{"", {Dense{{67}, 259}}, 53};
  const Planner tuned(make_backend(chosen_tiles()), host_device());
  for (const double bad :
       {std::numeric_limits<double>::quiet_NaN(), std::numeric_limits<double>::infinity()}) {
    check::Inputs inputs(test, check::Numbers::integers, 1);
    std::ranges::fill(inputs.x, 0);
    inputs.parameters.front()[258 * 67 + 66] = bad;
    const check::Values y =
        check::run_chain(test, inputs, {.backward = false}, tuned, host_device(), Scalar::float32)
            .front()
            .values;
    EXPECT_TRUE(std::isnan(y.back()));
    EXPECT_EQ(y.front(), inputs.parameters.back().front());
  }
}

TEST(CpuKernels, PassANanOnAmongZeros) {
  const check::Case test{"", {Dense{{67}, 259, Activation::relu}}, 53};
  check::Inputs inputs(test, check::Numbers::integers, 1);
  std::ranges::fill(inputs.x, 0);
  inputs.x[100] = std::numeric_limits<double>::quiet_NaN();
  const Planner oracle(loops::make_backend<double>(host_device()), host_device());
  const Planner tuned(make_backend(chosen_tiles()), host_device());
  EXPECT_NO_THROW(check::compare(
      check::run_chain(test, inputs, {.backward = false}, tuned, host_device(), Scalar::float32),
      check::run_chain(test, inputs, {.backward = false}, oracle, host_device(), Scalar::float64), 0));
}

// A shorter job is cut differently, and may split its sum where the planned one didn't.
TEST(Product, StaysInItsWorkspaceForEveryShorterJob) {
  constexpr Index kRows = 2200, kDepth = 33000, kColumns = 3;
  const Product product(chosen_tiles(),
                        {offsets({{kRows, 0}}), offsets({{kDepth, 0}}), offsets({{kDepth, 0}}),
                         offsets({{kColumns, 0}}), offsets({{kRows, kColumns}})},
                        Product::ReadA::in_place, {});
  const check::GuardedArray workspace(host_device(), product.workspace_bytes());
  const float one = 1;
  for (const Index rows : {1, 47, 527, 528, 529, 1056, 1057, 2112, 2113, 2200}) {
    std::vector<float> c(rows * kColumns);
    product.run({&one, &one, c.data(), rows, kDepth, {}}, workspace.data());
    EXPECT_THAT(c, testing::Each(kDepth)) << rows;
    EXPECT_NO_THROW(workspace.require_guards()) << rows;
  }
}

}  // namespace
}  // namespace pragmanet::cpu
