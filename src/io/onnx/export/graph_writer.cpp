#include "io/onnx/export/graph_writer.hpp"

namespace pragmanet::onnx_io {
namespace {

void declare(onnx::ValueInfoProto& value, const std::string& name, bool integers, const Extents& sample) {
  value.set_name(name);
  onnx::TypeProto::Tensor& type = *value.mutable_type()->mutable_tensor_type();
  type.set_elem_type(integers ? onnx::TensorProto::INT64 : onnx::TensorProto::FLOAT);
  type.mutable_shape()->add_dim()->set_dim_param("batch");
  for (const Index extent : sample) type.mutable_shape()->add_dim()->set_dim_value(extent);
}

void set(onnx::AttributeProto& attribute, Index value) {
  attribute.set_type(onnx::AttributeProto::INT);
  attribute.set_i(value);
}

void set(onnx::AttributeProto& attribute, double value) {
  attribute.set_type(onnx::AttributeProto::FLOAT);
  attribute.set_f(static_cast<float>(value));
}

void set(onnx::AttributeProto& attribute, const std::string& text) {
  attribute.set_type(onnx::AttributeProto::STRING);
  attribute.set_s(text);
}

void set(onnx::AttributeProto& attribute, const Extents& values) {
  attribute.set_type(onnx::AttributeProto::INTS);
  attribute.mutable_ints()->Add(values.begin(), values.end());
}

}  // namespace

std::string GraphWriter::fresh(const std::string& name) { return claim_name(name, taken_); }

std::string GraphWriter::input(const std::string& name, bool integers, const Extents& sample) {
  std::string own = fresh(name);
  declare(*graph_.add_input(), own, integers, sample);
  return own;
}

void GraphWriter::output(const std::string& from, const std::string& name, const Extents& sample) {
  const std::string own = fresh(name);
  node("Identity", {from});
  graph_.mutable_node()->rbegin()->set_output(0, own);
  declare(*graph_.add_output(), own, false, sample);
}

std::string GraphWriter::node(const std::string& type, const std::vector<std::string>& inputs,
                              const Attributes& attributes, int wanted) {
  onnx::NodeProto& added = *graph_.add_node();
  added.set_op_type(type);
  added.set_name(fresh(layer_ + '/' + type));
  for (const std::string& name : inputs) added.add_input(name);
  for (int i = 0; i <= wanted; ++i) added.add_output(i == wanted ? added.name() : "");
  for (const auto& [name, value] : attributes) {
    onnx::AttributeProto& attribute = *added.add_attribute();
    attribute.set_name(name);
    std::visit([&](const auto& held) { set(attribute, held); }, value);
  }
  return added.name();
}

std::string GraphWriter::named(const std::string& name, const StoredTensor& tensor) {
  onnx::TensorProto& added = *graph_.add_initializer();
  added.set_name(name);
  added.set_data_type(onnx::TensorProto::FLOAT);
  added.mutable_dims()->Add(tensor.extents.begin(), tensor.extents.end());
  added.set_raw_data(tensor.values.data(), tensor.values.size() * sizeof(float));
  return name;
}

std::string GraphWriter::integers(const Extents& values) {
  onnx::TensorProto& added = *graph_.add_initializer();
  added.set_name(fresh(layer_ + "/constant"));
  added.set_data_type(onnx::TensorProto::INT64);
  added.add_dims(std::ssize(values));
  added.mutable_int64_data()->Add(values.begin(), values.end());
  return added.name();
}

}  // namespace pragmanet::onnx_io
