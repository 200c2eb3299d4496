#pragma once

#include "ops/op_kernel.hpp"

namespace pragmanet {

/// Inputs that differ only in their channels, side by side.
struct Concat {
  static constexpr std::string_view kName = "concat";
  Shape input;                  ///< The first.
  std::vector<Index> channels;  ///< Of each.

  Shape output() const { return input.with_channels(std::reduce(channels.begin(), channels.end())); }
  Kernel::Needs needs() const { return Kernel::kReadsNeither; }
  bool operator==(const Concat&) const = default;
  bool keeps_integers() const { return true; }

  std::vector<TensorSpec> inputs() const {
    std::vector<TensorSpec> all(channels.size());
    for (std::size_t i = 0; i < all.size(); ++i) all[i].shape = input.with_channels(channels[i]);
    return all;
  }

  static Concat read(const auto& in) {
    in.allow({});
    Concat op{in.branches(true)};
    for (const auto& branch : in.inputs) op.channels.push_back(branch.shape.channels);
    in.require(op.output().channels <= limits::kExtent, "from", "the limit is {} channels", limits::kExtent);
    return op;
  }

  template <class Case>
  static std::vector<Case> cases() {
    using namespace for_cases;
    return {
        {"odd channels", {Concat{{3, 5, 2}, {3, 1, 6}}}, 3, kQuick},
        {"whole quads", {Concat{{8, 9, 11, 2}, {8, 4, 12, 20}}}, 3, kQuick},
    };
  }
};

namespace loops {

/// Copies `columns` of each row between matrices whose rows have different lengths.
template <class T>
void copy_columns(int device, Index rows, Index columns, const T* from, Index from_row, T* to, Index to_row,
                  bool add) {
#pragma omp target teams distribute parallel for collapse(2) device(device) is_device_ptr(from, to)
  for (Index row = 0; row < rows; ++row) {
    for (Index c = 0; c < columns; ++c)
      to[row * to_row + c] = (add ? to[row * to_row + c] : 0) + from[row * from_row + c];
  }
}

template <class T>
class LoopsKernel<T, Concat> final : public OpKernel<Concat, Device> {
 public:
  using OpKernel::OpKernel;

  void forward(const Call& call) override {
    for (Index i = 0, first = 0; i < std::ssize(op_.channels); first += op_.channels[i++]) {
      copy_columns(engine_.id, call.samples * op_.input.pixels(), op_.channels[i], call.input<T>(i),
                   op_.channels[i], Tensors<T>(call).y + first, op_.output().channels, false);
    }
  }
  void data_gradient(const Call& call) override {
    for (Index i = 0, first = 0; i < std::ssize(op_.channels); first += op_.channels[i++]) {
      if (request_.gradient_of(i) == Write::skip) continue;
      copy_columns<T>(engine_.id, call.samples * op_.input.pixels(), op_.channels[i],
                      Tensors<T>(call).dy + first, op_.output().channels, call.input_gradient<T>(i),
                      op_.channels[i], request_.gradient_of(i) == Write::add);
    }
  }
};

}  // namespace loops
}  // namespace pragmanet
