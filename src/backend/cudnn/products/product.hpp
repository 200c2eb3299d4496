// What convolutions and dense layers do alike. Each pass has a classic call, which does any size and can add
// to its result, and other ways through the newer interfaces, which may be faster or fuse more.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <tuple>

#include "backend/cudnn/library.hpp"

namespace pragmanet::cudnn {

enum class ProductPass : std::uint8_t { forward, weight_gradient, data_gradient };

inline constexpr std::array kProductPasses{ProductPass::forward, ProductPass::weight_gradient,
                                           ProductPass::data_gradient};

/// A pass's tensors. In bfloat16, w and b are too.
struct Operands {
  const void *x, *w, *b, *dy;
  void* result;  ///< y, dw or dx.
  std::byte* workspace;
  Index samples;
  bool add;
};

/// One call that overwrites a pass's result, for one number of samples.
struct Way {
  std::function<void(const Operands&)> run;
  Index workspace_bytes = 0;
  bool fused = false;  ///< With the forward pass's bias and ReLU, or with the data gradient's mask.
  Shortcut shortcut = Shortcut::none;
};

class ProductKernel : public Kernel {
 public:
  /// Keeps the fastest way of each pass that agrees with the classic call. Where nothing may be timed, it
  /// tries only the first that is offered.
  void choose_ways();

  Needs needs() const override;
  Effort effort() const override { return shortcut_; }

  void forward(const Call& call) override;
  void begin_backward(const Call& call) override;
  void weight_gradient(const Call& call) override;
  void data_gradient(const Call& call) override;

 protected:
  static constexpr int kWays = 8;

  /// A dense layer is a convolution of one pixel. `dw_scalar` is the type in which the library gives a weight
  /// gradient.
  ProductKernel(const Library& library, const Conv& op, const Request& request, Scalar dw_scalar);

  /// The classic call, with no bias, activation or mask.
  virtual Shortcut multiply(ProductPass pass, const Operands& t) = 0;

  /// Of the kWays, the likeliest to be fast come first. If there is no such way, it is empty or throws.
  virtual std::optional<Way> make_way(ProductPass pass, Index samples, int number) = 0;

  bool is_wanted(ProductPass pass) const;

  /// Whether the pass has more to do than its product.
  bool can_fuse(ProductPass pass) const;

  const Library& library_;
  Conv op_;
  Request request_;
  BatchDescriptors input_, output_;
  Owned<cudnnTensorDescriptor_t> bias_;
  Index workspace_bytes_ = 0;  ///< For the library's own use.

 private:
  using WayName = std::tuple<ProductPass, int, Index>;  // With its number and its samples.
  static constexpr int kClassic = -1;

  int best_of(ProductPass pass, std::vector<int> numbers, bool timed);
  std::optional<Way> offered(const WayName& name);
  const Way* way_for(ProductPass pass, const Operands& t);

  /// Returns whether it was fused.
  bool run(ProductPass pass, const Call& call, void* result, bool add);

  const void* bias(const Call& call) const;
  Index weights() const { return op_.filters * op_.filter().size(); }
  Index narrow_bias_offset() const {
    return round_up(bytes_of(Scalar::bfloat16, weights()), Arena::kAlignment);
  }
  Index narrow_dw_offset() const { return round_up(workspace_bytes_, Arena::kAlignment); }

  bool narrow_, narrow_dw_;
  std::map<ProductPass, int> chosen_{{ProductPass::forward, kClassic},
                                     {ProductPass::weight_gradient, kClassic},
                                     {ProductPass::data_gradient, kClassic}};
  std::map<WayName, std::optional<Way>> ways_;
  Shortcut shortcut_ = Shortcut::none;
};

}  // namespace pragmanet::cudnn
