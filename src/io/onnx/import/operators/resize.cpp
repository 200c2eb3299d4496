#include "io/onnx/import/operators/operators.hpp"

namespace pragmanet::onnx_io {
namespace {

/// Our word for an attribute's value. The two lists have the same order.
const char* word_for(const Node& node, const char* attribute, const char* otherwise, const auto& theirs,
                     const auto& ours) {
  const std::string given = node.text(attribute, otherwise);
  const auto found = std::find(theirs.begin(), theirs.end(), given);
  if (found == theirs.end()) throw Error("'{}' is '{}'", attribute, given);
  return ours[found - theirs.begin()];
}

Spec interpolation_of(const Node& node) {
  constexpr std::array kMethods{"nearest", "linear", "cubic"};
  Spec keys = layer_of_type("resize");
  keys["method"] = word_for(node, "mode", "nearest", kMethods, kMethods);
  keys["align"] = word_for(node, "coordinate_transformation_mode", "half_pixel", Interpolation::kOnnxAligns,
                           Interpolation::kAligns);
  if (keys["method"].text == "nearest") {
    keys["round"] = word_for(node, "nearest_mode", "round_prefer_floor", Interpolation::kOnnxRoundings,
                             Interpolation::kRoundings);
    return keys;
  }
  if (node.integer("antialias", 0) != 0) keys["antialias"] = true;
  keys["edge"] = node.integer("exclude_outside", 0) != 0 ? "skip" : "repeat";
  if (keys["method"].text == "cubic") keys["slope"] = node.real("cubic_coeff_a", -0.75F);
  return keys;
}

/// Part `part` of input i, which has a number for each of `axes`: for the spatial axes, with `same` for any
/// that it leaves out.
std::vector<double> spatial(const Node& node, Index i, std::vector<double> same, Index part = 0,
                            Index parts = 1) {
  const Extents axes = node.list("axes", counting(std::ssize(same)));
  if (node.constant(i).size() != parts * std::ssize(axes))
    throw Error("its input '{}' needs {} for each axis", node.proto.input(i), counted(parts, "number"));
  for (Index at = part * std::ssize(axes); const Index given : axes) {
    const Index axis = axis_in(std::ssize(same), given);
    const auto value = static_cast<double>(node.constant(i).at(at++));
    if (axis < 2 && value != same[axis]) throw Error("it may only resize the spatial axes");
    same[axis] = value;
  }
  return {same.begin() + 2, same.end()};
}

void read_sizes(const Node& node, Spec& keys) {
  const Extents old = node.extents(0);
  keys["size"] = spatial(node, 3, {old.begin(), old.end()});
  const std::string fit = word_for(node, "keep_aspect_ratio_policy", "stretch",
                                   std::array{"stretch", "not_larger", "not_smaller"},
                                   std::array{"stretch", "inside", "outside"});
  if (fit == "stretch") return;
  Extents axes = node.list("axes");
  for (Index& axis : axes) axis = axis_in(std::ssize(old), axis) - 2;
  if (!std::ranges::is_permutation(axes, counting(node.model.dimensions())))
    throw Error("to keep the aspect, 'axes' must be the spatial ones");
  keys["fit"] = fit;
}

/// The layer leaves zeros where its region reaches outside the input.
Signal with_extrapolation(const Node& node, const Signal& y) {
  const Blend blend = std::get<Resize>(node.model.entry_of(y.source)->operation).blend();
  StoredTensor outside{{y.extents().begin() + 2, y.extents().end()}};
  for (Index pixel = 0; pixel < blend.runs(); ++pixel)
    outside.values.push_back(
        blend.starts[pixel] == blend.starts[pixel + 1] ? node.real("extrapolation_value", 0) : 0);
  const Output values = node.model.add_tensor({node.proto.output(0), outside}, false);
  return combined(node, y, signal_of(values, outside.extents, {}, {}), Broadcast::Kind::add);
}

Known resize(const Node& node) {
  if (node.opset < 11) throw Error("it must be of opset 11 or later");
  const Output x = image(node);
  Spec keys = interpolation_of(node);
  const bool crops = keys["align"].text == "region",
             by_size = node.has_input(3) && node.constant(3).size() > 0;
  if (crops && !by_size) throw Error("runtimes disagree on a crop with scales; give it sizes");
  if (by_size) read_sizes(node, keys);
  if (!by_size) keys["factor"] = spatial(node, 2, std::vector(node.extents(0).size(), 1.0));
  for (Index end = 0; crops && end < 2; ++end) {
    for (const double share : spatial(node, 1, std::vector(node.extents(0).size(), 1.0 * end), end, 2))
      keys["region"].push_back(share);
  }
  const Signal y = add_image(node, {keys, {x}});
  return crops && node.real("extrapolation_value", 0) != 0 ? with_extrapolation(node, y) : y;
}

}  // namespace

void add_resize(Operators& all) {
  all["Resize"] = {only(resize),
                   {"antialias", "axes", "coordinate_transformation_mode", "cubic_coeff_a", "exclude_outside",
                    "extrapolation_value", "keep_aspect_ratio_policy", "mode", "nearest_mode"}};
}

}  // namespace pragmanet::onnx_io
