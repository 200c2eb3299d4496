#include <array>

#include "backend/tuned/cpu/kernels.hpp"
#include "backend/tuned/cpu/parallel.hpp"

namespace pragmanet::cpu {
namespace {

/// With the method fixed, the loop has no branch and becomes vectors.
template <Method M>
void update_piece(const UpdateFactors<float>& shared_factors, const UpdateCall& call, Range piece) {
  const UpdateFactors<float> factors = shared_factors;
  const auto* g = static_cast<const float*>(call.gradients);
  auto *v = static_cast<float*>(call.velocity), *s = static_cast<float*>(call.squares),
       *w = static_cast<float*>(call.weights);
#pragma omp simd
  for (Index i = piece.begin; i < piece.end; ++i) factors.apply(M, i, g, v, s, w);
}

}  // namespace

UpdateKernel plan_update(const UpdateRule& rule, const std::vector<UpdateRange>& ranges) {
  constexpr std::array kByMethod{update_piece<Method::sgd>,     update_piece<Method::nesterov>,
                                 update_piece<Method::adam>,    update_piece<Method::adamw>,
                                 update_piece<Method::adagrad>, update_piece<Method::rmsprop>};
  return [=, update = kByMethod.at(static_cast<std::size_t>(rule.method))](const UpdateCall& call) {
    for (const UpdateRange& range : ranges) {
      const auto factors = UpdateFactors<float>::of(rule, call, range.decay);
      const Index first = range.elements.begin;
      for_each_range(range.elements.size(), 1,
                     [&](Range piece) { update(factors, call, {first + piece.begin, first + piece.end}); });
    }
  };
}

}  // namespace pragmanet::cpu
