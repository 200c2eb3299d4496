// `check` is only worth running if it fails for a faulty kernel.
#include "check/check.hpp"

#include <gmock/gmock.h>

#include <bit>
#include <functional>

#include "backend/loops/backend.hpp"

namespace pragmanet::check {
namespace {

using testing::Each;
using testing::HasSubstr;

using Fault = std::function<void(Kernel& sound, const Call& call, const Dense& op)>;

/// `loops`, with another forward pass or weight gradient for dense layers.
class FaultyBackend final : public Backend {
 public:
  FaultyBackend(Fault forward, Fault weights, bool admits_reading_inputs = true)
      : forward_(std::move(forward)),
        weights_(std::move(weights)),
        admits_reading_inputs_(admits_reading_inputs) {}

  std::string name() const override { return "faulty"; }

  std::unique_ptr<Kernel> plan(std::span<const Operation> run, const Request& request) override {
    return std::make_unique<FaultyKernel>(*this, sound_->plan(run, request), std::get<Dense>(run.front()));
  }

 private:
  struct FaultyKernel final : Kernel {
    FaultyKernel(const FaultyBackend& owner, std::unique_ptr<Kernel> sound, const Dense& op)
        : owner(owner), sound(std::move(sound)), op(op) {}

    Needs needs() const override { return {.backward_reads_inputs = owner.admits_reading_inputs_}; }
    void forward(const Call& call) override {
      owner.forward_ ? owner.forward_(*sound, call, op) : sound->forward(call);
    }
    void begin_backward(const Call& call) override { sound->begin_backward(call); }
    void weight_gradient(const Call& call) override {
      owner.weights_ ? owner.weights_(*sound, call, op) : sound->weight_gradient(call);
    }
    void data_gradient(const Call& call) override { sound->data_gradient(call); }

    const FaultyBackend& owner;
    std::unique_ptr<Kernel> sound;
    Dense op;
  };

  Fault forward_, weights_;
  bool admits_reading_inputs_;
  std::shared_ptr<Backend> sound_ = loops::make_backend<float>(host_device());
};

Outcome outcome_of(const Fault& forward, const Fault& weights = {}, bool admits_reading_inputs = true) {
  const auto backend = std::make_shared<FaultyBackend>(forward, weights, admits_reading_inputs);
  return check_kernel("dense", backend, host_device(), true).value();
}

void expect_failure(const Outcome& outcome, const std::string& cause, Index passed = 0) {
  EXPECT_EQ(outcome.passed, passed);
  EXPECT_THAT(outcome.failures, Each(HasSubstr(cause)));
}

/// The sound forward pass, and then a change to each output.
Fault spoil_outputs(float (*change)(float)) {
  return [change](Kernel& sound, const Call& call, const Dense& op) {
    sound.forward(call);
    float* y = Tensors<float>(call).y;
    std::transform(y, y + call.samples * op.outputs, y, change);
  };
}

TEST(Check, PassesASoundKernel) { EXPECT_THAT(outcome_of({}).failures, testing::IsEmpty()); }

TEST(Check, CatchesAnErrorInTheLastBit) {
  constexpr Index kSigmoids = 1;  // Which have no exact answer.
  expect_failure(outcome_of(spoil_outputs([](float y) { return y * (1 + 0x1p-23F); })), "with integers",
                 kSigmoids);
}

TEST(Check, CatchesLostPrecision) {
  const auto keep_twelve_bits = [](float y) {
    return std::bit_cast<float>(std::bit_cast<std::uint32_t>(y) & ~0xfffU);
  };
  expect_failure(outcome_of(spoil_outputs(keep_twelve_bits)), "with reals");
}

TEST(Check, CatchesASwallowedNaN) {
  expect_failure(outcome_of(spoil_outputs([](float y) { return std::isnan(y) ? 0 : y; })), "with a NaN");
}

TEST(Check, CatchesAnOutputThatIsNeverWritten) {
  const Fault skip_last_sample = [](Kernel& sound, Call call, const Dense&) {
    --call.samples;
    sound.forward(call);
  };
  expect_failure(outcome_of(skip_last_sample), "nan");
}

TEST(Check, CatchesAWriteOnEitherSideOfAnArray) {
  for (const bool after : {false, true}) {
    const Fault stray = [after](Kernel& sound, const Call& call, const Dense& op) {
      sound.forward(call);
      Tensors<float>(call).y[after ? call.samples * op.outputs : -1] = 0;
    };
    expect_failure(outcome_of(stray), "wrote outside");
  }
}

TEST(Check, CatchesAGradientThatForgetsEarlierSlices) {
  const Fault overwrite = [](Kernel& sound, Call call, const Dense&) {
    call.first_slice = true;
    sound.weight_gradient(call);
  };
  expect_failure(outcome_of({}, overwrite), "adding");
}

TEST(Check, CatchesAReadThatWasNotDeclared) { expect_failure(outcome_of({}, {}, false), "weight gradient"); }

}  // namespace
}  // namespace pragmanet::check
