#pragma once

#include <optional>
#include <vector>

#include "backend/kernel.hpp"
#include "backend/tuned/cpu/product.hpp"
#include "backend/tuned/cpu/sweeps.hpp"
#include "backend/tuned/phases.hpp"

namespace pragmanet::cpu {

/// Direct convolution. The input is copied once into a frame of zeros, after which element k of output
/// pixel i's patch is framed[corner[i] + tap[k]]: the engine reads it in place, with no bounds test.
/// Special cases derive from this, and replace the passes that they do better.
class ConvKernel : public Kernel {
 public:
  ConvKernel(const Tiles& tiles, const Conv& op, const Request& request);

  Needs needs() const override;
  void forward(const Call& call) override;
  void begin_backward(const Call& call) override;
  void weight_gradient(const Call& call) override;
  void data_gradient(const Call& call) override;

 protected:
  /// The corner of each output pixel's patch in the first `samples` framed images.
  Offsets patch_corners(Index samples) const;
  /// A patch's elements from its corner, in the order of a filter's.
  Offsets patch_taps() const;
  /// As `forward` left it.
  const float* framed_input(const Call& call) const;

  const Tiles& tiles_;
  Conv op_;
  Request request_;
  Frame input_frame_;

 private:
  /// Its gradient is a convolution of the framed output gradient with stride 1.
  struct Phase {
    Product product;
    Index pixels, depth;
    Index dy_start, dx_start;
  };

  Product plan_forward() const;
  Product plan_weight_gradient() const;
  Phase plan_phase(const ConvPhase& phase) const;

  Index channels_, filters_;  // Of a group. Each group is the same product, from another start.
  Frame gradient_frame_;
  Product forward_;
  std::optional<Product> weight_gradient_;
  std::vector<Phase> phases_;
};

}  // namespace pragmanet::cpu
