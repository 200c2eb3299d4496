#include "check/networks/networks.hpp"

#include "core/error.hpp"
#include "core/random.hpp"
#include "core/text.hpp"
#include "io/model_file.hpp"

namespace pragmanet::check {
namespace {

constexpr Index kLargestRandomTensor = 12000;
constexpr double kMostRandomFlops = 4e6;

/// Proposes layers as a model file has them, and keeps those that the file's reader accepts. Each draw is a
/// statement of its own, since compilers evaluate arguments in different orders.
class ModelWriter {
 public:
  explicit ModelWriter(std::uint64_t seed) : seed_(seed), random_(seed, Random::Purpose::check) {}

  Model write() {
    begin();
    for (const Index wanted = draw(2, 7); std::ssize(shapes_) <= wanted;) {
      const Index kind = draw(0, 9);
      if (kind < 4 && keep(conv()) && draw(0, 1)) keep(pool(true));
      if (kind == 4) keep(pool(false));
      if (kind == 5 || kind == 6) keep(join());
      if (kind > 6) keep(other());
    }
    const std::string head = "type: dense" + number("outputs", 2, 11);
    return finished(head, any({"softmax", "softmax, smoothing: 0.1", "squared_error", "absolute_error"}));
  }

 private:
  Index draw(Index least, Index most) { return least + random_.below(most - least + 1, counter_++); }
  std::string any(std::initializer_list<const char*> choices) {
    return choices.begin()[draw(0, std::ssize(choices) - 1)];
  }
  std::string number(const char* key, Index least, Index most) {
    return fmt::format(", {}: {}", key, draw(least, most));
  }

  std::string per_axis(const char* key, Index least, Index most) {
    std::vector<std::string> numbers(dimensions_);
    for (std::string& number : numbers) number = std::to_string(draw(least, most));
    return fmt::format(", {}: [{}]", key, listed(numbers));
  }

  void begin() {
    dimensions_ = std::array{1, 2, 2, 2, 3}[draw(0, 4)];
    const bool tokens = dimensions_ == 1 && draw(0, 2) == 0;
    const Index longest = std::array{23, 11, 5}[dimensions_ - 1];
    Shape input{tokens ? 1 : draw(0, 1) ? draw(1, 4) : draw(5, 21)};
    input.width = draw(1, longest);
    text_ = fmt::format("input: {{channels: {}, width: {}", input.channels, input.width);
    if (dimensions_ > 1) text_ += fmt::format(", height: {}", input.height = draw(1, longest));
    if (dimensions_ > 2) text_ += fmt::format(", depth: {}", input.depth = draw(1, longest));
    text_ += tokens ? "}\nlayers:\n" : ", mean: 0.5, deviation: 0.3}\nlayers:\n";
    shapes_ = {input};
    if (tokens) keep("type: embedding, vocabulary: 13" + number("width", 1, 19));
  }

  std::string activation() {
    return ", activation: " + any({"none", "none", "relu", "relu", "relu", "leaky_relu",
                                   "leaky_relu, slope: 0.25", "tanh", "sigmoid"});
  }

  std::string conv() {
    const Index channels = shapes_.back().channels, kind = draw(0, 7),
                groups = kind == 0   ? channels
                         : kind == 1 ? draw(2, 3)
                                     : 1;
    std::string keys = fmt::format("type: conv, groups: {}, filters: {}", groups,
                                   kind == 0 ? groups : groups * draw(1, 40 / groups));
    const bool usual = draw(0, 1) == 0;  // Which Winograd's algorithm takes.
    keys += usual ? ", size: 3" : per_axis("size", 1, 5);
    if (!usual) keys += per_axis("stride", 1, 3);
    if (!usual && draw(0, 2) == 0) keys += per_axis("dilation", 1, 3);
    keys += per_axis("padding", 0, 2);
    if (draw(0, 3) == 0) keys += per_axis("padding_after", 0, 3);
    keys += any({"", "", ", bias: false"});
    return keys + activation();
  }

  std::string pool(bool fusable) {
    std::string keys = fusable
                           ? "type: maxpool"
                           : any({"type: maxpool", "type: avgpool", "type: avgpool, count_padding: false"});
    const bool halves = fusable && draw(0, 2) > 0;
    keys += halves ? ", size: 2" : per_axis("size", 1, 4);
    if (!halves) keys += per_axis("stride", 1, 3);
    keys += per_axis("padding", 0, 1);
    if (draw(0, 5) == 0) keys += per_axis("dilation", 1, 2);
    return keys + any({"", ", round: up"});
  }

  /// The latest tensor with an earlier one of as many pixels, or with itself.
  std::string join() {
    const std::string keys = any({"type: add", "type: add, activation: relu", "type: mean, drop: 0.3",
                                  "type: multiply", "type: concat", "type: concat"});
    std::vector<std::string> inputs{name(std::ssize(shapes_) - 1)};
    for (Index count = draw(1, 2); count > 0; --count) {
      Index which = draw(0, std::ssize(shapes_) - 1);
      while (shapes_[which].pixels() != shapes_.back().pixels()) ++which;
      inputs.push_back(name(which));
    }
    return fmt::format("{}, from: [{}]", keys, listed(inputs));
  }

  std::string other() {
    switch (draw(0, 7)) {
      case 0: {
        const std::string keys = "type: dense" + number("outputs", 1, 70);
        return keys + activation();
      }
      case 1:
        return any(
            {"type: relu", "type: leaky_relu, slope: 0.25", "type: sigmoid", "type: tanh", "type: selu"});
      case 2:
        return any({"type: rescale, scale: -1.5, shift: 0.25", "type: rescale, least: -0.5, most: 0.75"});
      case 3: return "type: pad, value: 0.5" + per_axis("padding", 0, 2);
      case 4: return any({"type: lrn, size: 3, alpha: 0.5", "type: lrn, alpha: 1, beta: 0.5"});
      case 5: return "type: dropout, rate: 0.3";
      case 6: {
        const std::string keys = any({"type: lstm", "type: lstm, peepholes: true", "type: lstm, output: last",
                                      "type: lstm, output: cell"});
        return keys + number("width", 1, 19);
      }
      default:  // Over a few values, its gradient is nothing but rounding.
        return shapes_.back().pixels() < 8 ? "type: relu"
                                           : any({"type: batchnorm", "type: batchnorm, activation: relu"});
    }
  }

  static std::string name(Index tensor) { return tensor == 0 ? "input" : fmt::format("layer{}", tensor); }
  std::string line(const std::string& keys) const {
    return fmt::format("  - {{name: {}, {}}}\n", name(std::ssize(shapes_)), keys);
  }

  Model finished(const std::string& last, const std::string& loss) const {
    return parse_model(fmt::format("{}{}  - {{name: loss, type: {}}}\n", text_, line(last), loss),
                       fmt::format("random-{}", seed_));
  }

  bool keep(const std::string& keys) {
    try {
      const Model model = finished(keys, "squared_error");
      const Operation& operation = model.graph.layers().rbegin()[1].operation;
      if (model.outputs() > kLargestRandomTensor || flops_per_pass(operation) > kMostRandomFlops)
        return false;
      text_ += line(keys);
      shapes_.push_back(model.graph.output());
      return true;
    } catch (const Error&) {
      return false;
    }
  }

  std::uint64_t seed_;
  Random random_;
  Index counter_ = 0, dimensions_ = 1;
  std::string text_;
  std::vector<Shape> shapes_;  // Of the input, and of each layer's output.
};

}  // namespace

Model random_model(std::uint64_t seed) { return ModelWriter(seed).write(); }

}  // namespace pragmanet::check
