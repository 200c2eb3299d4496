#include "nn/muon.hpp"

#include "backend/recipe_kernels.hpp"

namespace pragmanet {

Muon::Muon(MuonRule rule, const Parameter& filters, const Planner& planner, int home)
    : rule_(std::move(rule)),
      home_(home),
      offset_(filters.offset),
      rows_(filters.spec.count),
      columns_(filters.spec.filter.size()) {
  const auto plan = [&](Index inputs) {
    const Operation dense = Dense{{inputs}, rows_, {}, false};
    return planner.plan({&dense, 1}, {.slice = rows_, .input_gradient = Write::overwrite, .training = true});
  };
  wide_ = plan(columns_);
  square_ = plan(rows_);
  direction_ = arena_.reserve<float>(rows_ * columns_);
  next_ = arena_.reserve<float>(rows_ * columns_);
  gram_ = arena_.reserve<float>(rows_ * rows_);
  polynomial_ = arena_.reserve<float>(rows_ * rows_);
  lengths_ = arena_.reserve<float>(kLengthScratch);
  const Kernel::Needs wide = wide_.kernel->needs(), square = square_.kernel->needs();
  state_ = arena_.reserve(std::max(wide.state_bytes, square.state_bytes));
  workspace_ = arena_.reserve(std::max(wide.workspace_bytes, square.workspace_bytes));
}

void Muon::run(const Planned<>& dense, bool forward, float* x, float* w, float* y, std::byte* scratch) const {
  const Call call{.inputs = {{x, x}},
                  .outputs = {{y, y}},
                  .parameters = {{w}},
                  .state = scratch + state_,
                  .workspace = scratch + workspace_,
                  .samples = rows_};
  if (forward) {
    dense.kernel->forward(call);
  } else {
    dense.kernel->begin_backward(call);
    dense.kernel->data_gradient(call);
  }
  dense.backend->wait();
}

/// Each round makes x into (a + b G + c G G) x, where G = x x^T. That brings every singular value near 1.
void Muon::update(const UpdateCall& call, std::byte* scratch) const {
  constexpr float kA = 3.4445F, kB = -4.775F, kC = 2.0315F;
  const auto array = [&](Index offset) { return array_at<float>(scratch, offset); };
  const Index count = rows_ * columns_;
  float *x = array(direction_), *next = array(next_), *w = static_cast<float*>(call.weights) + offset_;
  backend()->wait();
  look_ahead(home_, count, static_cast<float>(rule_.momentum),
             static_cast<const float*>(call.gradients) + offset_,
             static_cast<float*>(call.velocity) + offset_, x);
  set_length(home_, count, 1, x, array(lengths_));
  for (Index round = 0; round < rule_.steps; ++round, std::swap(x, next)) {
    run(wide_, true, x, x, array(gram_), scratch);
    run(square_, true, array(gram_), array(gram_), array(polynomial_), scratch);
    add_identity(home_, rows_, kA, kB, array(gram_), kC, array(polynomial_));
    run(wide_, false, next, x, array(polynomial_), scratch);
  }
  if (rule_.normalises) set_length(home_, count, std::sqrt(static_cast<float>(rows_)), w, array(lengths_));
  const double rate = call.rate * rule_.rate_factor, tallness = std::max(1.0, 1.0 * rows_ / columns_);
  combine(home_, count, static_cast<float>(-rate * std::sqrt(tallness)), x,
          static_cast<float>(1 - rate * rule_.decay), w);
}

}  // namespace pragmanet
