#include "io/onnx/import/walk.hpp"

#include <algorithm>

#include "core/error.hpp"
#include "core/limits.hpp"
#include "core/text.hpp"

namespace pragmanet::onnx_io {
namespace {

const Operator& operator_for(const onnx::NodeProto& node) {
  static const Operators all = [] {
    Operators operators = layer_operators();
    operators.merge(arithmetic_operators());
    operators.merge(shape_operators());
    return operators;
  }();
  const auto found = all.find(node.op_type());
  if (found == all.end() || !(node.domain().empty() || node.domain() == "ai.onnx"))
    throw Error("no such operator here");
  for (const onnx::AttributeProto& attribute : node.attribute()) {
    if (std::ranges::count(found->second.attributes, attribute.name()) == 0)
      throw Error("the attribute '{}' is not supported", attribute.name());
  }
  return found->second;
}

class Walk {
 public:
  Walk(const Source& source, Description& description) : source_(source), description_(description) {
    if (source.graph.node_size() > limits::kOnnxNodes)
      throw Error("it has {} nodes, and the limit is {}", source.graph.node_size(), limits::kOnnxNodes);
    for (const onnx::NodeProto& node : source.graph.node()) {
      for (const std::string& name : node.input()) readers_[name] += node.op_type() == "Shape" ? 0 : 1;
    }
    for (const onnx::ValueInfoProto& output : source.graph.output()) ++readers_[output.name()];
    define(source.input_name, source.input);
    for (const onnx::TensorProto& tensor : source.graph.initializer()) {
      try {
        if (readers_.contains(tensor.name())) define(tensor.name(), known(decode(tensor, source.folder)));
      } catch (const Error& error) {
        throw Error("the tensor '{}' is unusable: {}", tensor.name(), error.what());
      }
      room_ += limits::kOnnxReuse * constant_size(tensor.name());
    }
  }

  Signal run() {
    std::map<std::string, std::vector<std::string>> refused;  // Names, by type and reason.
    Index position = 0;
    for (const onnx::NodeProto& node : source_.graph.node()) {
      for (const std::string& input : node.input()) room_ -= constant_size(input);
      if (room_ < 0)
        throw Error("its nodes use their constants over {} times, which is the limit", limits::kOnnxReuse);
      try {
        visit(node);
      } catch (const Error& error) {
        const std::string name =
            node.name().empty() ? fmt::format("number {}", position) : fmt::format("'{}'", node.name());
        refused[fmt::format("{} ({})", node.op_type(), error.what())].push_back(name);
      }
      for (const std::string& output : node.output()) {
        if (written_.insert(output).second)
          room_ += (node.op_type() == "Constant" ? limits::kOnnxReuse : -1) * constant_size(output);
      }
      ++position;
    }
    std::string list;
    for (const auto& [reason, names] : refused) {
      list += fmt::format("{}{}:", list.empty() ? "" : "; ", reason);
      for (const std::string& name : names) list += fmt::format(" {}", name);
    }
    if (!list.empty()) throw Error("these nodes are not supported: {}", list);
    if (source_.graph.output_size() != 1)
      throw Error("it has {}, and must have one", counted(source_.graph.output_size(), "output"));
    const auto output = known_.find(source_.graph.output(0).name());
    if (output == known_.end() || !std::holds_alternative<Signal>(output->second))
      throw Error("the output '{}' does not depend on the input's values", source_.graph.output(0).name());
    return std::get<Signal>(output->second);
  }

 private:
  Index constant_size(const std::string& name) const {
    const auto found = known_.find(name);
    return found == known_.end() || found->second.index() != 0 ? 0 : std::get<0>(found->second)->size();
  }

  void define(const std::string& name, Known value) {
    if (auto* signal = std::get_if<Signal>(&value)) signal->sole = signal->sole && readers_[name] == 1;
    if (!known_.emplace(name, std::move(value)).second) throw Error("'{}' is written twice", name);
  }

  void visit(const onnx::NodeProto& node) {
    const Operator& import = operator_for(node);
    if (node.output_size() == 0) throw Error("it has no output");
    for (int i = 1; i < node.output_size(); ++i) {
      if (!node.output(i).empty() && readers_.contains(node.output(i)))
        throw Error("only its first output may be read");
    }
    for (const std::string& name : node.input()) {
      if (name.empty() || known_.contains(name)) continue;
      if (written_.contains(name)) return;  // By a node that was refused.
      throw Error("no earlier node writes its input '{}'", name);
    }
    const std::string& output = node.output(0);
    const bool is_last =
        source_.graph.output_size() > 0 && source_.graph.output(0).name() == output && readers_[output] == 1;
    define(output, import.convert({node, known_, source_.folder, source_.opset, source_.batch, is_last},
                                  description_));
  }

  const Source& source_;
  Description& description_;
  std::map<std::string, Index> readers_;
  std::map<std::string, Known> known_;
  std::set<std::string> written_;
  Index room_ = limits::kOnnxSpareElements;  // Each use of a constant may copy it.
};

}  // namespace

Signal walk(const Source& source, Description& description) { return Walk(source, description).run(); }

}  // namespace pragmanet::onnx_io
