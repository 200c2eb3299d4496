#pragma once

#include "core/random.hpp"
#include "ops/op_kernel.hpp"

namespace pragmanet {

/// In training, zeroes elements at this rate and scales up the others.
struct Dropout {
  static constexpr std::string_view kName = "dropout";
  Shape input;
  double rate = 0.5;
  Index stream = 0;         ///< Of random numbers: each layer has its own.
  bool per_sample = false;  ///< It drops whole samples, which is stochastic depth.

  Shape output() const { return input; }
  Kernel::Needs needs() const { return Kernel::kReadsNeither; }
  bool operator==(const Dropout&) const = default;

  static Dropout read(const auto& in) {
    in.allow({"rate", "per"});
    return {in.only_input(), in.number("rate", kRate, 0.5), in.position,
            in.flag("per", false, "element", "sample")};
  }

  template <class Case>
  static std::vector<Case> cases() {
    using namespace for_cases;
    return {
        {"half", {Dropout{{5, 3, 7}, 0.5, 3}}, 3, kQuick},
        {"whole samples", {Dropout{{5, 3}, 0.5, 2, true}}, 9, kQuick},
        {"a tenth", {Dropout{{131}, 0.1}}, 9},
    };
  }
};

/// Element i of the call is kept, times `scale`, if Random::bits_of(key, (first + i) / each) is at least
/// `threshold`.
struct DropoutMask {
  DropoutMask(const Dropout& op, bool training, const Call& call)
      : key(Random(call.seed, Random::Purpose::dropout, op.stream).bits(call.step)),
        threshold(training ? static_cast<std::uint64_t>(op.rate * 0x1p64) : 0),
        first(call.first_sample * op.input.size()),
        each(op.per_sample ? op.input.size() : 1),
        scale(training ? 1 / (1 - op.rate) : 1) {}

  std::uint64_t key, threshold;
  Index first, each;
  double scale;
};

namespace loops {

/// It serves both passes. See DropoutMask.
template <class T>
void dropout(int device, std::uint64_t key, std::uint64_t threshold, Index first, Index each, T scale,
             Index count, const T* x, T* y, bool add) {
#pragma omp target teams distribute parallel for device(device) is_device_ptr(x, y)
  for (Index i = 0; i < count; ++i)
    y[i] = (add ? y[i] : 0) +
           x[i] * (Random::bits_of(key, each == 1 ? first + i : (first + i) / each) >= threshold ? scale : 0);
}

template <class T>
class LoopsKernel<T, Dropout> final : public OpKernel<Dropout, Device> {
 public:
  using OpKernel::OpKernel;

  void forward(const Call& call) override { mask(call, Tensors<T>(call).x, Tensors<T>(call).y, false); }
  void data_gradient(const Call& call) override {
    mask(call, Tensors<T>(call).dy, Tensors<T>(call).dx, add_);
  }

 private:
  void mask(const Call& call, const T* from, T* to, bool add) const {
    const DropoutMask mask(op_, request_.training, call);
    dropout<T>(engine_.id, mask.key, mask.threshold, mask.first, mask.each, mask.scale, outputs(call), from,
               to, add);
  }
};

}  // namespace loops
}  // namespace pragmanet
