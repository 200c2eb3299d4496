#pragma once

#include "backend/planner.hpp"
#include "nn/recipe.hpp"

namespace pragmanet {

/// Muon's update of one layer's filters, as a matrix with a row for each. The back end's dense kernels make
/// its products.
class Muon {
 public:
  /// Tensors lie on the device `home`.
  Muon(MuonRule rule, const Parameter& filters, const Planner& planner, int home);

  Backend* backend() const { return wide_.backend; }
  Index scratch_bytes() const { return arena_.bytes(); }

  void update(const UpdateCall& call, std::byte* scratch) const;

 private:
  /// With the operands of a dense layer. Complete on return, or in the open queue.
  void run(const Planned<>& dense, bool forward, float* x, float* w, float* y, std::byte* scratch) const;

  MuonRule rule_;
  int home_;
  Index offset_, rows_, columns_;
  Planned<> wide_, square_;  // With weights of [rows][columns], and of [rows][rows].
  Arena arena_;
  Index direction_, next_, gram_, polynomial_, lengths_, state_, workspace_;
};

}  // namespace pragmanet
