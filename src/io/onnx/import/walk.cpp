#include "io/onnx/import/walk.hpp"

#include <algorithm>

#include "core/error.hpp"
#include "core/limits.hpp"
#include "core/text.hpp"
#include "io/onnx/import/operators/operators.hpp"

namespace pragmanet::onnx_io {
namespace {

const Operator& operator_for(const onnx::NodeProto& node) {
  static const Operators all = [] {
    Operators operators;
    for (const auto add : {add_arithmetic, add_movement, add_norms, add_products, add_recurrent, add_resize,
                           add_windows, add_folding})
      add(operators);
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

/// For a file that doesn't list what is trained.
bool is_named_like_a_parameter(const std::string& name) {
  const std::string last = name.substr(name.rfind('.') + 1);
  for (const char* ending :
       {"weight", "bias", "gamma", "beta", "_scale", "_token", "bias_table", "pos_embed", "pos_embedding"}) {
    if (last.ends_with(ending)) return true;
  }
  return last.starts_with("gamma_");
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
        if (readers_.contains(tensor.name()))
          define(tensor.name(), initializer(tensor.name(), decode(tensor, source.folder)));
      } catch (const Error& error) {
        throw Error("the tensor '{}' is unusable: {}", tensor.name(), error.what());
      }
      initializers_.insert(tensor.name());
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
    return description_.settled(std::get<Signal>(output->second));
  }

 private:
  Index constant_size(const std::string& name) const {
    const auto found = known_.find(name);
    return found == known_.end() || found->second.index() != 0 ? 0 : std::get<0>(found->second)->size();
  }

  /// One that is trained gets its layer when a node first needs that, and then keeps it.
  Known initializer(const std::string& name, Constant constant) {
    constant.saved_as = name;
    constant.learned.reset();
    if (constant.is_real && constant.size() > 0 &&
        (source_.parameters ? source_.parameters->contains(name) : is_named_like_a_parameter(name))) {
      Signal& signal = constant.learned.emplace(
          signal_of({.shape = FreeTensor{constant.extents}.output()}, constant.extents, {}, {}));
      signal.make_source = [this, name] {
        const Constant& values = *std::get<0>(known_.at(name));
        if (!parameters_.contains(name))
          parameters_[name] = description_.add_tensor({name, {values.extents, values.reals}}, true);
        return parameters_[name];
      };
    }
    return known(std::move(constant));
  }

  /// Constants are folded. Those that come from trained ones are made as layers too.
  Known evaluate(const Operator& import, const Node& node, Index which) {
    bool constants = true, learns = false;
    for (Index i = 0; i < node.input_count(); ++i) {
      constants = constants && (!node.has_input(i) || node.is_constant(i));
      learns = learns ||
               (constants && node.has_input(i) && !node.is_fixed(i) && (i == 0 || node.type() != "CastLike"));
    }
    // Exporters store equal tensors once, and give the others their names so.
    if (constants && node.type() == "Identity") {
      return node.has_input(0) && initializers_.contains(node.proto.input(0))
                 ? initializer(node.proto.output(0), node.constant(0))
                 : node.input(0);
    }
    const bool for_each_sample = constants && node.type() == "Expand" && node.constant(0).is_real &&
                                 node.batch > 1 && !node.integers(1).empty() &&
                                 node.integers(1).front() == node.batch;
    if (!constants || !import.fold || for_each_sample) {
      if (!import.convert) throw Error("its inputs must be constants");
      return import.convert(node, which);
    }
    if (learns && node.type() == "ScatterND") throw Error("it changes a trained tensor");
    Constant result = import.fold(node, which);
    if (learns && result.is_real && result.size() > 0) {
      if (!import.convert) throw Error("it has no gradient here");
      result.learned = std::get<Signal>(import.convert(node, which));
      result.learned->sole = false;
    }
    return known(std::move(result));
  }

  void define(const std::string& name, Known value) {
    if (auto* signal = std::get_if<Signal>(&value)) signal->sole = signal->sole && readers_[name] == 1;
    if (!known_.emplace(name, std::move(value)).second) throw Error("'{}' is written twice", name);
  }

  void visit(const onnx::NodeProto& node) {
    const Operator& import = operator_for(node);
    if (node.output_size() == 0) throw Error("it has no output");
    for (Index i = import.outputs; i < node.output_size(); ++i) {
      if (!node.output(i).empty() && readers_.contains(node.output(i)))
        throw Error("its output '{}' may not be read", node.output(i));
    }
    for (const std::string& name : node.input()) {
      if (name.empty() || known_.contains(name)) continue;
      if (written_.contains(name)) return;  // By a node that was refused.
      throw Error("no earlier node writes its input '{}'", name);
    }
    const std::string& output = node.output(0);
    const bool is_last =
        source_.graph.output_size() > 0 && source_.graph.output(0).name() == output && readers_[output] == 1;
    const Node looked_up{node,          known_,        description_, source_.folder,
                         source_.opset, source_.batch, readers_,     is_last};
    for (Index i = 0; i < std::min<Index>(import.outputs, node.output_size()); ++i) {
      if (import.outputs > 1 && !looked_up.is_read(i)) continue;
      Known value = evaluate(import, looked_up, i);
      if (auto* signal = std::get_if<Signal>(&value); signal && node.op_type() == "Split")
        signal->sole = false;
      define(node.output(i), std::move(value));
    }
  }

  const Source& source_;
  Description& description_;
  std::map<std::string, Index> readers_;
  std::map<std::string, Known> known_;
  std::map<std::string, Output> parameters_;
  std::set<std::string> initializers_, written_;
  Index room_ = limits::kOnnxSpareElements;  // Each use of a constant may copy it.
};

}  // namespace

Signal walk(const Source& source, Description& description) { return Walk(source, description).run(); }

}  // namespace pragmanet::onnx_io
