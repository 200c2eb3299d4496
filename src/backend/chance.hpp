// The random choices of dropout and drop-path. They follow from the seed, the step and the sample, so every
// back end and device makes the same.
#pragma once

#include "backend/kernel.hpp"
#include "backend/operation.hpp"
#include "core/random.hpp"

namespace pragmanet {

/// Element i of the call is kept, times `scale`, if Random::bits_of(key, first + i) is at least `threshold`.
struct DropoutMask {
  DropoutMask(const Dropout& op, bool training, const Call& call)
      : key(Random(call.seed, Random::Purpose::dropout, op.stream).bits(call.step)),
        threshold(training ? static_cast<std::uint64_t>(op.rate * 0x1p64) : 0),
        first(call.first_sample * op.input.size()),
        scale(training ? 1 / (1 - op.rate) : 1) {}

  std::uint64_t key, threshold;
  Index first;
  double scale;
};

/// What a join multiplies input `which` by in this call.
inline double join_weight(const Join& op, bool training, const Call& call, Index which) {
  if (!op.mean) return 1;
  const Random random(call.seed, Random::Purpose::dropout, op.stream);
  const Index first = call.step * (op.count + 1);
  const auto survives = [&](Index i) {
    return !training || (random.uniform(first + i) + 1) / 2 >= op.drop_rate;
  };
  Index survivors = 0;
  for (Index i = 0; i < op.count; ++i) survivors += survives(i) ? 1 : 0;
  if (survivors == 0) return which == random.below(op.count, first + op.count) ? 1 : 0;
  return survives(which) ? 1.0 / survivors : 0;
}

}  // namespace pragmanet
