#include <array>

#include "backend/tuned/cpu/kernels.hpp"
#include "backend/tuned/cpu/parallel.hpp"

namespace pragmanet::cpu {
namespace {

/// With the method fixed, the loop has no branch and becomes vectors.
template <Method M>
void update_range(const Tiles& tiles, const UpdateFactors<float>& shared_factors, const UpdateCall& call,
                  Range elements) {
  for_each_range(tiles, elements.size(), 1, [&](Range piece) {
    const UpdateFactors<float> factors = shared_factors;
    const auto* g = static_cast<const float*>(call.gradients);
    auto *v = static_cast<float*>(call.velocity), *s = static_cast<float*>(call.squares),
         *w = static_cast<float*>(call.weights);
    const Index begin = elements.begin + piece.begin, end = elements.begin + piece.end;
#pragma omp simd
    for (Index i = begin; i < end; ++i) factors.apply(M, i, g, v, s, w);
  });
}

}  // namespace

UpdateKernel plan_update(const Tiles& tiles, const UpdateRule& rule, const std::vector<UpdateRange>& ranges) {
  constexpr std::array kByMethod{update_range<Method::sgd>,     update_range<Method::nesterov>,
                                 update_range<Method::adam>,    update_range<Method::adamw>,
                                 update_range<Method::adagrad>, update_range<Method::rmsprop>};
  return [&tiles, rule, ranges,
          update = kByMethod.at(static_cast<std::size_t>(rule.method))](const UpdateCall& call) {
    for (const UpdateRange& range : ranges)
      update(tiles, UpdateFactors<float>::of(rule, call, range.decay), call, range.elements);
  };
}

}  // namespace pragmanet::cpu
