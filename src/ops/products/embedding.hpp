#pragma once

#include "ops/op_kernel.hpp"

namespace pragmanet {

/// The input has one channel, of whole numbers below `vocabulary`, and no gradient. Each picks a row.
///   parameters  weight [vocabulary][width]
struct Embedding {
  static constexpr std::string_view kName = "embedding";
  Shape input;
  Index vocabulary = 1;
  Index width = 1;

  Shape output() const { return input.with_channels(width); }
  Kernel::Needs needs() const { return {.backward_reads_outputs = false}; }
  bool operator==(const Embedding&) const = default;
  bool keeps_integers() const { return true; }
  std::vector<TensorSpec> inputs() const { return {{input, TensorSpec::Type::token}}; }
  std::vector<ParameterSpec> parameters() const {
    return {{"weight", ParameterSpec::Role::table, vocabulary, {width}}};
  }

  static Embedding read(const auto& in) {
    constexpr Bounds<Index> kVocabulary{1, limits::kVocabulary, "a whole number from 1 to 2^24"};
    in.allow({"vocabulary", "width"});
    in.require(in.only_input().channels == 1, "", "an embedding takes tokens, in one channel, but gets {}",
               to_string(in.only_input()));
    return {in.only_input(), in.number("vocabulary", kVocabulary), in.number("width", kExtent)};
  }

  template <class Case>
  static std::vector<Case> cases() {
    using namespace for_cases;
    return {
        {"repeated tokens", {Embedding{{1, 1, 9}, 5, 7}}, 3, kQuick, kFirstLayer},
        {"many rows", {Embedding{{1, 1, 70}, 301, 12}}, 4, kSlow, kFirstLayer},
    };
  }
};

namespace loops {

template <class T>
void embedding_forward(int device, const Embedding& op, Index samples, const T* x, const T* w, T* y) {
  const Index tokens = samples * op.input.size(), width = op.width;
#pragma omp target teams distribute parallel for collapse(2) device(device) is_device_ptr(x, w, y)
  for (Index i = 0; i < tokens; ++i) {
    for (Index c = 0; c < width; ++c) y[i * width + c] = w[static_cast<Index>(x[i]) * width + c];
  }
}

/// Tokens repeat, so each owner takes one column of every kOwners-th row, and looks through all the tokens.
template <class T>
void embedding_gradient(int device, const Embedding& op, Index samples, const T* x, const T* dy, T* dw,
                        bool add) {
  constexpr int kOwners = 128;
  const Index tokens = samples * op.input.size(), width = op.width, rows = op.vocabulary;
#pragma omp target teams distribute parallel for collapse(2) device(device) is_device_ptr(x, dy, dw)
  for (Index owner = 0; owner < kOwners; ++owner) {
    for (Index c = 0; c < width; ++c) {
      for (Index row = owner; row < rows && !add; row += kOwners) dw[row * width + c] = 0;
      for (Index i = 0; i < tokens; ++i) {
        const auto row = static_cast<std::uint32_t>(x[i]);
        if (row % kOwners == owner) dw[row * width + c] += dy[i * width + c];
      }
    }
  }
}

template <class T>
class LoopsKernel<T, Embedding> final : public OpKernel<Embedding, Device> {
 public:
  using OpKernel::OpKernel;

  void forward(const Call& call) override {
    const Tensors<T> t(call);
    embedding_forward(engine_.id, op_, call.samples, t.x, t.w, t.y);
  }
  void weight_gradient(const Call& call) override {
    const Tensors<T> t(call);
    embedding_gradient(engine_.id, op_, call.samples, t.x, t.dy, t.dw, !call.first_slice);
  }
};

}  // namespace loops
}  // namespace pragmanet
