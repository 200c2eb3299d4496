#include "io/onnx/import/node.hpp"

#include <algorithm>

#include "core/error.hpp"

namespace pragmanet::onnx_io {
namespace {

using Attribute = onnx::AttributeProto;

/// Null if it is absent.
const Attribute* find(const onnx::NodeProto& node, const std::string& name, Attribute::AttributeType type) {
  for (const Attribute& attribute : node.attribute()) {
    if (attribute.name() != name) continue;
    if (attribute.type() != type)
      throw Error("'{}' must have the type {}", name, Attribute::AttributeType_Name(type));
    return &attribute;
  }
  return nullptr;
}

}  // namespace

const Known& Node::input(Index i) const {
  if (!has_input(i)) throw Error("it lacks input {}", i);
  return known.at(proto.input(i));
}

Signal Node::signal(Index i) const {
  if (!is_constant(i)) return std::get<Signal>(input(i));
  if (const std::optional<Signal>& learned = constant(i).learned) return *learned;
  if (constant(i).size() > 1 && !constant(i).saved_as.empty()) model.constants.insert(constant(i).saved_as);
  return signal_of(model.add_tensor({proto.input(i), weights(i).tensor}, false), constant(i).extents, {}, {});
}

const Constant& Node::constant(Index i) const {
  if (!is_constant(i)) throw Error("its input '{}' must be a constant", proto.input(i));
  return *std::get<0>(input(i));
}

const Constant& Node::reals(Index i) const {
  if (!constant(i).is_real) throw Error("its input '{}' must hold floats", proto.input(i));
  return constant(i);
}

const std::vector<Index>& Node::integers(Index i) const {
  if (constant(i).is_real) throw Error("its input '{}' must hold integers", proto.input(i));
  return constant(i).integers;
}

Weights Node::weights(Index i) const {
  const Constant& values = reals(i);
  if (values.size() == 0) throw Error("its input '{}' is empty", proto.input(i));
  if (values.saved_as.empty() && values.learned) model.computed.insert(proto.input(i));
  return {values.saved_as.empty() ? proto.input(i) : values.saved_as, {values.extents, values.reals}};
}

Extents Node::extents(Index i) const { return is_constant(i) ? constant(i).extents : extents(signal(i)); }

Extents Node::extents(const Signal& signal) const {
  Extents all = signal.extents();
  if (signal.batch) all[signal.batch->axis] *= batch;
  return all;
}

bool Node::has(const std::string& attribute) const {
  return std::any_of(proto.attribute().begin(), proto.attribute().end(),
                     [&](const Attribute& given) { return given.name() == attribute; });
}

Index Node::integer(const std::string& attribute, std::optional<Index> otherwise) const {
  if (const Attribute* found = find(proto, attribute, Attribute::INT)) return found->i();
  if (!otherwise) throw Error("it lacks '{}'", attribute);
  return *otherwise;
}

float Node::real(const std::string& attribute, float otherwise) const {
  const Attribute* found = find(proto, attribute, Attribute::FLOAT);
  return found ? found->f() : otherwise;
}

std::string Node::text(const std::string& attribute, const std::string& otherwise) const {
  const Attribute* found = find(proto, attribute, Attribute::STRING);
  return found ? found->s() : otherwise;
}

std::vector<Index> Node::list(const std::string& attribute, std::vector<Index> otherwise) const {
  const Attribute* found = find(proto, attribute, Attribute::INTS);
  return found ? std::vector<Index>(found->ints().begin(), found->ints().end()) : std::move(otherwise);
}

Constant Node::tensor(const std::string& attribute) const {
  const Attribute* found = find(proto, attribute, Attribute::TENSOR);
  if (!found) throw Error("it lacks '{}'", attribute);
  return decode(found->t(), folder);
}

std::vector<Index> Node::list(const std::string& attribute, Index i) const {
  return has_input(i) ? integers(i) : list(attribute);
}

float Node::real(const std::string& attribute, Index i, float otherwise) const {
  if (!has_input(i)) return real(attribute, otherwise);
  if (reals(i).size() != 1) throw Error("its input '{}' must be one number", proto.input(i));
  return reals(i).reals.front();
}

Index axis_in(Index rank, Index axis) {
  if (axis < -rank || axis >= rank) throw Error("a tensor of rank {} has no axis {}", rank, axis);
  return axis < 0 ? axis + rank : axis;
}

Index axis_within_a_sample(const Signal& signal, Index axis) {
  axis = axis_in(signal.rank(), axis);
  if (signal.batch && signal.batch->axis == axis) throw Error("it would mix the samples of a batch");
  return axis;
}

}  // namespace pragmanet::onnx_io
