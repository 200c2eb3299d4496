// Each file of this folder turns one family of nodes into layers.
#pragma once

#include "core/error.hpp"
#include "io/onnx/import/node.hpp"

namespace pragmanet::onnx_io {

void add_arithmetic(Operators& all);
void add_movement(Operators& all);
void add_norms(Operators& all);
void add_products(Operators& all);
void add_recurrent(Operators& all);
void add_resize(Operators& all);
void add_windows(Operators& all);
/// After the others.
void add_folding(Operators& all);

/// To these extents of the file's, which hold all its samples.
Signal reshaped(const Node& node, Signal x, const Extents& extents);
Signal transposed(const Node& node, Signal x, const Extents& order);

/// With the rank of `extents`, which are the file's, and any samples where `like` has them.
Signal aligned(const Node& node, Signal x, const Extents& extents, const std::optional<BatchAxis>& like);

/// Repeated along its axes of size 1. These extents are of one sample.
Signal expanded(Description& model, Signal x, const Extents& extents);

Signal combined(const Node& node, Signal a, Signal b, Broadcast::Kind kind);
Signal joined(const Node& node, std::vector<Signal> parts, Index axis);
Signal picked(const Node& node, const Signal& x, Index axis, const Extents& picks);
Signal rescaled(Description& model, const Signal& x, const std::vector<float>& scale,
                const std::vector<float>& shift);

/// The first input, with its channels innermost.
Output image(const Node& node);
/// A layer that makes another image of that.
Signal add_image(const Node& node, Description::Entry entry);

std::set<Index> reduced_axes(const Node& node);
/// Drops them, unless the node keeps them with a size of 1.
Extents after_reduction(const Node& node, Extents extents, const std::set<Index>& axes);

/// The order in which these axes lie innermost, and the others as they do now.
Extents order_ending_in(const Signal& x, const Extents& axes);

/// In that order, with those axes as the channels.
Output with_channels(Description& model, const Signal& x, const Extents& axes);

}  // namespace pragmanet::onnx_io
