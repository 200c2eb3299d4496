#pragma once

#include "ops/products/dense.hpp"

namespace pragmanet {

/// A tensor that belongs to no layer, such as a position embedding or a mask. Every sample gets the same.
struct FreeTensor {
  static constexpr std::string_view kName = "parameter";
  std::vector<Index> extents;  ///< As it is saved. The last are the channels, and the others lie in a row.
  bool trained = true;
  float start = 0, deviation = 0;  ///< Of its first values.
  Shape input;                     ///< Which it never reads.

  Index size() const { return std::reduce(extents.begin(), extents.end(), Index{1}, std::multiplies{}); }
  Shape output() const {
    return extents.empty() ? Shape{} : Shape{extents.back(), 1, size() / extents.back()};
  }
  Kernel::Needs needs() const { return Kernel::kReadsNeither; }
  bool operator==(const FreeTensor&) const = default;
  bool keeps_integers() const { return true; }
  std::vector<TensorSpec> inputs() const { return {{input, TensorSpec::Type::token}}; }
  std::vector<ParameterSpec> parameters() const {
    return {
        {"weight", trained ? ParameterSpec::Role::free : ParameterSpec::Role::constant, size(), {}, extents}};
  }

  static constexpr std::array kTypes{"parameter", "constant"};
  static FreeTensor read(const auto& in) {
    in.allow({"shape", "value", "deviation"});
    const FreeTensor op{in.has("shape") ? in.numbers("shape", kExtent) : std::vector<Index>{},
                        in.is("parameter"), static_cast<float>(in.number("value", kFloat, 0)),
                        static_cast<float>(in.number("deviation", kNonNegative, 0))};
    in.require(std::reduce(op.extents.begin(), op.extents.end(), 1.0, std::multiplies<double>{}) <=
                       limits::kSample &&
                   std::ssize(op.extents) <= limits::kAxes,
               "shape", "the limit is 2^30 elements, along 32 axes");
    return op;
  }

  template <class Case>
  static std::vector<Case> cases() {
    using namespace for_cases;
    return {{"odd sizes", {FreeTensor{{1, 5, 7}}}, 3, kQuick, kFirstLayer},
            {"whole vectors, many samples", {FreeTensor{{3, 8}}}, 19, kSlow, kFirstLayer}};
  }
};

namespace loops {

/// Every row of y [rows][columns] becomes `row`, or zeros if that is null.
template <class T>
void repeat_row(int device, Index rows, Index columns, const T* row, T* y) {
#pragma omp target teams distribute parallel for collapse(2) device(device) is_device_ptr(row, y)
  for (Index r = 0; r < rows; ++r) {
    for (Index c = 0; c < columns; ++c) y[r * columns + c] = row ? row[c] : 0;
  }
}

SHARED_LOOPS(repeat_row);

template <class T>
class LoopsKernel<T, FreeTensor> final : public OpKernel<FreeTensor, Device> {
 public:
  using OpKernel::OpKernel;

  void forward(const Call& call) override {
    repeat_row(engine_.id, call.samples, op_.size(), Tensors<T>(call).w, Tensors<T>(call).y);
  }
  void weight_gradient(const Call& call) override {
    const Tensors<T> t(call);
    bias_gradient<T>(engine_.id, {op_.size()}, call.samples, t.dy, t.dw, !call.first_slice);
  }
};

}  // namespace loops
}  // namespace pragmanet
