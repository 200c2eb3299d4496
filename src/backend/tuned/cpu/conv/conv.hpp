#pragma once

#include <optional>
#include <vector>

#include "backend/tuned/cpu/conv/conv_mappings.hpp"
#include "backend/tuned/cpu/sweeps.hpp"

namespace pragmanet::cpu {

/// Direct convolution: the engine reads the patches of the framed input in place.
/// Its state is that frame; or, with no backward pass, the packed weights.
class ConvKernel : public ConvForward {
 public:
  ConvKernel(const Tiles& tiles, const Conv& op, const Request& request, bool with_weight_gradient = true);

  Needs needs() const override;
  void convolve(const Call& call, const Epilogue& epilogue) override;
  void weight_gradient(const Call& call) override;
  void data_gradient(const Call& call) override;

  // The two halves of `convolve`.
  void frame_input(const Call& call) const;
  void multiply_patches(const Call& call, const Epilogue& epilogue) const;

 protected:
  /// As `forward` left it.
  const float* framed_input(const Call& call) const;

  Frame input_frame_;

 private:
  struct Phase {
    Product product;
    PhasePlace place;
  };

  Index frame_bytes() const;
  float* frame(const Call& call) const;

  Index channels_, filters_;  // Of a group. Each group is the same product, from another start.
  Frame gradient_frame_;
  Product forward_;
  std::optional<Product> weight_gradient_;
  std::vector<Phase> phases_;
};

}  // namespace pragmanet::cpu
