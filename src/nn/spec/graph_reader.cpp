#include "nn/spec/model_reader.hpp"

#include <algorithm>
#include <set>

#include "ops/layer_reader.hpp"

namespace pragmanet {
namespace {

std::string read_name(const Section& layer) {
  const std::string name = layer.text("name");
  if (name.empty() || name.size() > 200 || !is_utf8(name) || printable(name) != name) {
    throw layer.error_at("name", "a layer's name must be one line of UTF-8, of 1 to 200 bytes");
  }
  return name;
}

class GraphReader {
 public:
  GraphReader(const Section& top, std::optional<Index> classes, Model& model)
      : top_(top), classes_(classes), model_(model), types_(LayerReader::types()) {
    types_.emplace_back("reshape");
    if (!top.has("blocks")) return;
    const Section blocks = top.section("blocks");
    // A block hides a layer of its name, so that a new type of layer changes no file's meaning.
    for (const std::string& name : blocks.keys()) blocks_.emplace(name, blocks.section(name));
    for (const auto& entry : blocks_) types_.push_back(entry.first);
  }

  void read() {
    const std::vector<Section> layers = top_.list("layers", "a layer");
    read_list(layers, "", {"input", Graph::kInput, model_.graph.input()});
    const Graph& graph = model_.graph;
    if (graph.layers().empty()) throw layers.back().error("the last layer must be a loss");
    for (std::size_t i = 0; i < entries_.size(); ++i) {
      const Layer& layer = graph.layers()[i];
      if (is_loss(layer.operation) != (i + 1 == entries_.size())) {
        throw entries_[i].error(
            "the last layer, and no other, must have the type softmax, binary_cross_entropy, segmentation, "
            "squared_error or absolute_error");
      }
      if (i + 1 < entries_.size() && graph.reader_count(layer.outputs.front()) == 0) {
        throw entries_[i].error(
            fmt::format("no layer reads '{}'; name it in a 'from', or remove it", layer.name));
      }
    }
  }

 private:
  struct Output {
    std::string name;
    Index tensor;
    Shape shape;  // A reshape changes only this.
  };
  using Outputs = std::map<std::string, Output>;

  /// Returns the last one's output.
  Output read_list(const std::vector<Section>& entries, const std::string& prefix, const Output& input) {
    Outputs known;
    Output last = input;
    for (const Section& entry : entries) {
      if (!entry.has("type")) entry.suggest("type");
      const std::string name = read_name(entry);
      std::vector<Output> inputs{last};
      if (entry.has("from")) inputs = find_inputs(entry, entries, known, input);
      const Index repeats = entry.number("repeat", kExtent, 1);
      for (Index i = 0; i < repeats; ++i) {
        last = read_entry(entry, prefix + name + (entry.has("repeat") ? fmt::format(".{}", i) : ""), inputs);
        inputs = {last};
      }
      if (!known.emplace(name, last).second)
        throw entry.error_at("name", fmt::format("an earlier layer is also named '{}'", name));
    }
    return last;
  }

  static std::vector<Output> find_inputs(const Section& entry, const std::vector<Section>& entries,
                                         const Outputs& known, const Output& input) {
    std::vector<Output> inputs;
    for (const std::string& name : entry.texts("from")) {
      if (known.contains(name) || name == "input") {
        inputs.push_back(known.contains(name) ? known.at(name) : input);
        continue;
      }
      std::vector<std::string> names{"input"};
      for (const Section& other : entries) names.push_back(read_name(other));
      if (std::ranges::count(names, name) == 0)
        throw entry.error_at("from", Section::unknown("layer", name, names));
      throw entry.error_at("from", fmt::format("'{}' reads '{}', which does not come before it; a graph can "
                                               "have no cycle, and lists each layer after its inputs",
                                               read_name(entry), name));
    }
    if (std::ssize(inputs) > limits::kLayerInputs)
      throw entry.error_at("from", fmt::format("the limit is {} inputs", limits::kLayerInputs));
    return inputs;
  }

  Output read_entry(const Section& entry, const std::string& name, const std::vector<Output>& inputs) {
    const std::string type = entry.text("type");
    if (blocks_.contains(type)) return read_block(entry, type, name, inputs);
    if (std::ranges::count(types_, lower_case(type)) == 0)
      throw entry.error_at("type", Section::unknown("type", type, types_));
    Graph& graph = model_.graph;
    if (std::ssize(graph.layers()) == limits::kLayers)
      throw entry.error(fmt::format("the limit is {} layers", limits::kLayers));
    if (!names_.insert(name).second)
      throw entry.error_at("name", fmt::format("an earlier layer is also named '{}'", name));

    LayerReader reader{
        entry, {}, graph.dimensions(), std::ssize(graph.layers()), classes_, model_.follows_data};
    std::vector<Index> tensors;
    for (const Output& input : inputs) {
      reader.inputs.push_back({input.name, input.shape});
      tensors.push_back(input.tensor);
    }
    if (reader.is("reshape")) return {name, tensors.front(), reshaped(reader)};
    const Operation operation = reader.read();
    if (std::holds_alternative<FreeTensor>(operation)) tensors = {Graph::kInput};
    if (std::holds_alternative<Embedding>(operation) && tensors.front() != Graph::kInput)
      throw entry.error("an embedding must read the model's input");
    if (const auto* lstm = std::get_if<Lstm>(&operation); lstm && lstm->skips_padding) {
      if (graph.vocabulary() == 0 || graph.input().size() != lstm->input.width || lstm->rows() > 1)
        throw entry.error_at("padding",
                             "to skip padding, an LSTM needs one step for each of the model's tokens");
      tensors.push_back(Graph::kInput);
    }
    if (const auto* rescale = std::get_if<Rescale>(&operation)) rescaled_channels_ += rescale->input.channels;
    if (rescaled_channels_ > limits::kRescaledChannels)
      throw entry.error("the limit is 2^22 rescaled channels, in all layers together");
    if (is_loss(operation)) tensors.push_back(truth_for(entry, reader.inputs.front().shape));
    entries_.push_back(entry);
    const Index result = graph.append(name, operation, tensors, parameter_names(entry, name, operation));
    return {name, result, graph.tensors()[result].shape};
  }

  static Shape reshaped(const LayerReader& in) {
    in.allow({"shape"});
    const Shape shape = in.shape("shape");
    in.require(shape.size() == in.only_input().size(), "shape", "{} cannot become {}",
               to_string(in.only_input()), to_string(shape));
    return shape;
  }

  std::vector<std::string> parameter_names(const Section& entry, const std::string& layer,
                                           const Operation& operation) {
    std::vector<std::string> names;
    for (const ParameterSpec& spec : parameters_of(operation))
      names.push_back(fmt::format("{}.{}", layer, spec.name));
    if (entry.has("tensors")) {
      if (entry.texts("tensors").size() != names.size())
        throw entry.error_at("tensors",
                             fmt::format("this layer has {}", counted(std::ssize(names), "tensor")));
      names = entry.texts("tensors");
    }
    for (const std::string& name : names) {
      if (!is_utf8(name) || name == "__metadata__" || name.starts_with("optimizer/") ||
          name.ends_with(".num_batches_tracked"))
        throw entry.error(fmt::format("a file of weights cannot have a tensor named '{}'", name));
      if (!parameters_.insert(name).second)
        throw entry.error(fmt::format("an earlier tensor is also named '{}'", name));
    }
    return names;
  }

  Index truth_for(const Section& loss, const Shape& result) const {
    if (!loss.choice<bool>("target", {{"data", false}, {"input", true}}, false)) return Graph::kTruth;
    const Shape& input = model_.graph.input();
    if (result != input && !(result.pixels() == 1 && result.size() == input.size() && input.channels == 1)) {
      throw loss.error_at("target", fmt::format("the input is {}, but its reconstruction is {}",
                                                to_string(input), to_string(result)));
    }
    return Graph::kInput;
  }

  Output read_block(const Section& entry, const std::string& type, const std::string& name,
                    const std::vector<Output>& inputs) {
    if (std::ranges::count(open_blocks_, type) > 0) {
      throw entry.error_at(
          "type", fmt::format("the block '{}' uses itself: {}, {}", type, listed(open_blocks_), type));
    }
    if (std::ssize(open_blocks_) == limits::kBlockDepth)
      throw entry.error(fmt::format("the limit is {} levels of blocks", limits::kBlockDepth));
    if (inputs.size() > 1) throw entry.error_at("from", "a block reads one input");
    const Section& block = blocks_.at(type);
    block.allow({"arguments", "defaults", "layers"});

    std::vector<std::string> arguments =
        block.has("arguments") ? block.texts("arguments") : std::vector<std::string>{};
    const std::optional<Section> defaults =
        block.has("defaults") ? std::optional(block.section("defaults")) : std::nullopt;
    if (defaults) std::ranges::copy(defaults->keys(), std::back_inserter(arguments));
    std::vector<std::string> keys{"name", "type", "from", "repeat"};
    keys.insert(keys.end(), arguments.begin(), arguments.end());
    entry.allow(keys);
    Section::Values values = top_.values();
    for (const std::string& key : arguments)
      values[key] = (entry.has(key) || !defaults || !defaults->has(key) ? entry : *defaults).text(key);

    open_blocks_.push_back(type);
    const Output last =
        read_list(block.with(values, name).list("layers", "a layer"), name + '.', inputs.front());
    open_blocks_.pop_back();
    return {name, last.tensor, last.shape};
  }

  const Section& top_;
  std::optional<Index> classes_;
  Model& model_;
  std::vector<std::string> types_, open_blocks_;
  std::map<std::string, Section> blocks_;
  std::set<std::string> names_, parameters_;
  std::vector<Section> entries_;  // Of the graph's layers.
  Index rescaled_channels_ = 0;
};

}  // namespace

void read_graph(const Section& top, std::optional<Index> classes, Model& model) {
  GraphReader(top, classes, model).read();
}

}  // namespace pragmanet
