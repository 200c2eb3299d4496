#pragma once

#include "ops/op_kernel.hpp"

namespace pragmanet {

/// The matrix product of two inputs. Each row of pixels is a matrix [width][channels].
struct MatMul {
  static constexpr std::string_view kName = "matmul";
  Shape input, second;

  Shape output() const { return input.with_channels(second.channels); }
  Kernel::Needs needs() const { return {.backward_reads_outputs = false}; }
  bool operator==(const MatMul&) const = default;
  bool keeps_integers() const { return true; }
  double flops() const { return 2.0 * input.size() * second.channels; }
  std::vector<TensorSpec> inputs() const { return {{input}, {second}}; }

  /// An operand, whose element (i, j) of matrix g is at g * size + i * down + j * across.
  struct Factor {
    Index size, down, across;
    Factor transposed() const { return {size, across, down}; }
  };

  /// c [matrices][rows][columns] = a * b. The forward pass and both gradients are such.
  struct Pass {
    Index rows, columns, depth;
    Factor a, b;
  };

  Index matrices() const { return input.depth * input.height; }
  Pass forward() const {
    return {input.width, second.channels, input.channels, factor(input), factor(second)};
  }
  /// From dy and the second input; or from the first input and dy.
  Pass gradient(Index of) const {
    return of == 0 ? Pass{input.width, input.channels, second.channels, factor(output()),
                          factor(second).transposed()}
                   : Pass{input.channels, second.channels, input.width, factor(input).transposed(),
                          factor(output())};
  }
  static Factor factor(const Shape& shape) { return {shape.width * shape.channels, shape.channels, 1}; }

  static MatMul read(const auto& in) {
    in.allow({});
    in.require(in.inputs.size() == 2, "from", "a product has two inputs, such as 'from: [a, b]'");
    const Shape a = in.inputs.front().shape, b = in.inputs.back().shape;
    in.require(b == Shape{b.channels, a.height, a.channels, a.depth}, "from",
               "{} cannot be multiplied by {}, whose width must be its channels", to_string(a), to_string(b));
    return {a, b};
  }

  template <class Case>
  static std::vector<Case> cases() {
    using namespace for_cases;
    return {{"odd sizes", {MatMul{{5, 3, 7}, {19, 3, 5}}}, 2, kQuick},
            {"several tiles", {MatMul{{70, 1, 13}, {67, 1, 70}}}, 3}};
  }
};

namespace loops {

template <class T>
void multiply_matrices(int device, const MatMul::Pass& pass, Index matrices, const T* a, const T* b, T* c,
                       bool add) {
  const Index M = pass.rows, N = pass.columns, K = pass.depth;
  const Index a_size = pass.a.size, a_down = pass.a.down, a_across = pass.a.across;
  const Index b_size = pass.b.size, b_down = pass.b.down, b_across = pass.b.across;
#pragma omp target teams distribute parallel for collapse(3) device(device) is_device_ptr(a, b, c)
  for (Index g = 0; g < matrices; ++g) {
    for (Index i = 0; i < M; ++i) {
      for (Index j = 0; j < N; ++j) {
        T sum = add ? c[(g * M + i) * N + j] : 0;
        for (Index k = 0; k < K; ++k)
          sum += a[g * a_size + i * a_down + k * a_across] * b[g * b_size + k * b_down + j * b_across];
        c[(g * M + i) * N + j] = sum;
      }
    }
  }
}

/// Every back end's, round its own `multiply`.
template <class T, class Engine>
class MatMulKernel : public OpKernel<MatMul, Engine> {
 public:
  using OpKernel<MatMul, Engine>::OpKernel;

  void forward(const Call& call) override {
    multiply(call, this->op_.forward(), call.input<T>(0), call.input<T>(1), Tensors<T>(call).y, false);
  }
  void data_gradient(const Call& call) override {
    const T* dy = Tensors<T>(call).dy;
    for (const Index i : {0, 1}) {
      const Write write = this->request_.gradient_of(i);
      if (write == Write::skip) continue;
      multiply(call, this->op_.gradient(i), i == 0 ? dy : call.input<T>(0), i == 0 ? call.input<T>(1) : dy,
               call.input_gradient<T>(i), write == Write::add);
    }
  }

 protected:
  virtual void multiply(const Call& call, const MatMul::Pass& pass, const T* a, const T* b, T* c,
                        bool add) = 0;
};

template <class T>
class LoopsKernel<T, MatMul> final : public MatMulKernel<T, Device> {
 public:
  using MatMulKernel<T, Device>::MatMulKernel;

 private:
  void multiply(const Call& call, const MatMul::Pass& pass, const T* a, const T* b, T* c, bool add) override {
    multiply_matrices(this->engine_.id, pass, call.samples * this->op_.matrices(), a, b, c, add);
  }
};

}  // namespace loops
}  // namespace pragmanet
