#include "io/onnx/import/walk.hpp"

#include <algorithm>
#include <cmath>
#include <span>

namespace pragmanet::onnx_io {
namespace {

using Floats = std::span<const float>;

bool is_uniform(Floats values) {
  return std::ranges::adjacent_find(values, std::not_equal_to{}) == values.end();
}

/// Whether neighbours are more alike, or less, than random draws could be.
bool has_structure(Floats values, Index stride) {
  double products = 0, squares = 0;
  for (Index i = stride; i < std::ssize(values); ++i)
    products += values[i] * values[i - stride], squares += values[i] * values[i];
  return std::abs(products) * std::sqrt(values.size()) > 6 * squares;
}

/// Frameworks start a bias and a batch norm at one value, or else, as PyTorch does, draw a layer's weights
/// and bias from within 1 / sqrt(inputs).
bool looks_trained(const Layer& layer, const std::vector<float>& weights) {
  std::vector<Floats> tensors;
  tensors.reserve(layer.parameters.size());
  for (const Parameter& parameter : layer.parameters)
    tensors.emplace_back(&weights[parameter.offset], parameter.spec.size());
  if (tensors.empty() || std::holds_alternative<FreeTensor>(layer.operation) ||
      std::ranges::all_of(tensors, is_uniform))
    return false;
  if (std::holds_alternative<BatchNorm>(layer.operation)) return true;
  const Shape& filter = layer.parameters.front().spec.filter;
  if (has_structure(tensors.front(), filter.pixels() > 1 ? filter.channels : 1)) return true;
  const auto is_small = [bound = 1.001 / std::sqrt(filter.size())](Floats values) {
    return std::ranges::all_of(values, [&](float value) { return std::abs(value) <= bound; });
  };
  return tensors.size() > 1 && !is_uniform(tensors.back()) && !std::ranges::all_of(tensors, is_small);
}

}  // namespace

void settle_input(Model& model) {
  const Graph& graph = model.graph;
  double factor = 1, shift = 0;  // What the first layers do to the first channel.
  for (const Operation& operation : graph.run_from(0).operations) {
    const auto* rescale = std::get_if<Rescale>(&operation);
    if (!rescale || graph.reader_count(Graph::kInput) > 1) break;
    factor *= rescale->scale.front();
    shift = shift * rescale->scale.front() + rescale->shift.front();
  }
  const double centre = -shift / factor;
  const bool takes_bytes = (factor > 1.0 / 300 && factor < 1.0 / 30) || (centre > 30 && centre < 200),
             takes_fractions = factor > 1.5 && centre > 0.05 && centre < 0.8;
  if (graph.input().height > 1 && (takes_bytes || takes_fractions)) {
    model.preprocessing.deviation = {takes_bytes ? 1.0 / 255 : 1};
    return;
  }
  model.lost_its_input = std::ranges::any_of(
      graph.layers(), [&](const Layer& layer) { return looks_trained(layer, *model.weights); });
}

}  // namespace pragmanet::onnx_io
