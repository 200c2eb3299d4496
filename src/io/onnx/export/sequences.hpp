#pragma once

#include "io/onnx/export/images.hpp"

namespace pragmanet::onnx_io {

/// Those, and the nodes of the layers that read tokens or sequences.
class SequenceNodes : protected ImageNodes {
 protected:
  using ImageNodes::ImageNodes;
  using ImageNodes::write;

  Written write(const Embedding&) {
    const std::string rows = out_.node("Gather", {with_parameters("").back(), input().name});
    return flattened(rows);
  }

  /// Parameter i with its equal blocks in another order, as the one direction of an LSTM.
  StoredTensor reordered(Index i, const std::vector<Index>& order) const {
    StoredTensor result{stored(i).extents};
    result.extents.insert(result.extents.begin(), 1);
    const Index block = std::ssize(stored(i).values) / std::ssize(order);
    for (const Index which : order)
      std::copy_n(&stored(i).values[which * block], block, std::back_inserter(result.values));
    return result;
  }

  /// Of each sequence of tokens: one more than the place of its last that isn't 0, but at least 1.
  std::string lengths(Index length) {
    const auto node = [&](const char* type, const std::vector<std::string>& inputs,
                          const Attributes& attributes = {}) {
      std::string y = out_.node(type, inputs, attributes);
      out_.remark(kUnpadded);
      return y;
    };
    Extents places(length);
    std::iota(places.begin(), places.end(), 1);
    const std::string one = out_.integers({1}), is_word = node("GreaterOrEqual", {input(1).name, one}),
                      last = node(
                          "ArgMax",
                          {node("Cast", {node("Where", {is_word, out_.integers(places), out_.integers({0})})},
                                {{"to", Index{onnx::TensorProto::INT32}}})},
                          {{"axis", Index{1}}, {"keepdims", Index{0}}});
    return node("Cast", {node("Add", {last, one})}, {{"to", Index{onnx::TensorProto::INT32}}});
  }

  /// ONNX's gates lie in the order input, output, forget, cell, and it has a second bias.
  Written write(const Lstm& op) {
    const std::vector<Index> gates{0, 3, 1, 2};
    StoredTensor bias = reordered(2, gates);
    bias.values.resize(bias.extents.back() *= 2);
    const auto with_shape = [&](const std::string& from, const Extents& all) {
      return out_.node("Reshape", {from, out_.integers(all)});
    };
    std::string x = in_memory({op.input.pixels(), op.input.channels});
    if (op.rows() > 1) x = with_shape(x, {-1, op.input.width, op.input.channels});
    x = out_.node("Transpose", {x}, {{"perm", Extents{1, 0, 2}}});
    const auto saved = [&](Index i, const StoredTensor& tensor) {
      return out_.named(layer_->parameters[i].name, tensor);
    };
    std::vector<std::string> inputs{x, saved(0, reordered(0, gates)), saved(1, reordered(1, gates)),
                                    saved(2, bias)};
    if (op.peepholes || op.skips_padding) inputs.push_back(op.skips_padding ? lengths(op.input.width) : "");
    if (op.peepholes) inputs.insert(inputs.end(), {"", "", saved(3, reordered(3, {0, 2, 1}))});
    const std::string y = out_.node("LSTM", inputs, {{"hidden_size", op.hidden}},
                                    op.gives_cell  ? 2
                                    : op.last_only ? 1
                                                   : 0);
    if (op.skips_padding) out_.remark(kUnpadded);
    const Extents batch_first = op.last_only ? Extents{1, 0, 2} : Extents{2, 0, 1, 3};
    return {with_shape(out_.node("Transpose", {y}, {{"perm", batch_first}}), {-1, op.output().size()}), true};
  }

  Written write(const MatMul& op) {
    const auto operand = [&](Index i) {
      return in_memory({op.matrices(), read_shape(i).width, read_shape(i).channels}, i);
    };
    return flattened(out_.node("MatMul", {operand(0), operand(1)}));
  }

  Written write(const Attention& op) {
    const Index rows = op.rows(), L = op.input.width;
    const auto heads_of = [&](Index i, const Extents& order) {
      const Index from = op.packed ? 0 : i;
      std::string x = in_memory({rows, read_shape(from).width, op.heads * (op.packed ? 3 : 1),
                                 (i == 2 ? op.value_channels : op.channels()) / op.heads},
                                from);
      if (op.packed)
        x = out_.node("Slice", {x, out_.integers({i * op.heads}), out_.integers({(i + 1) * op.heads}),
                                out_.integers({3})});
      return out_.node("Transpose", {x}, {{"perm", order}});
    };
    const Extents by_head{0, 1, 3, 2, 4};
    std::string scores = out_.node(
        "Mul",
        {out_.node("MatMul", {heads_of(0, by_head), heads_of(1, {0, 1, 3, 4, 2})}), out_.real(op.scale)});
    if (op.period > 0) {
      const std::string bias = in_memory({1, op.period, L, op.keys}, std::ssize(layer_->inputs) - 1);
      scores = reshape(out_.node("Add", {reshape(scores, {-1, op.period, L, op.keys}), bias}),
                       {rows, op.heads, L, op.keys});
    }
    const std::string y = out_.node("MatMul", {out_.node("Softmax", {scores}), heads_of(2, by_head)});
    return flattened(out_.node("Transpose", {y}, {{"perm", by_head}}));
  }
};

}  // namespace pragmanet::onnx_io
