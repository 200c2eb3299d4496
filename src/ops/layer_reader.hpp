#pragma once

#include <optional>

#include "core/spec/section.hpp"
#include "ops/operation.hpp"

namespace pragmanet {

/// One layer of a model's Spec, with the shapes that it is given. An operation's `read` takes its settings
/// from it.
struct LayerReader : Section {
  struct Input {
    std::string name;
    Shape shape;
  };

  std::vector<Input> inputs;
  Index dimensions;
  Index position;  ///< Of the layer, for its random numbers.
  std::optional<Index> classes;
  bool& follows_data;

  static std::vector<std::string> types();
  Operation read() const;

  /// Besides the keys that any layer may have.
  void allow(std::vector<std::string> keys) const;

  /// Throws at the key's line or, if there is no such key, at the layer's.
  template <class... Args>
  void require(bool holds, const std::string& key, fmt::format_string<Args...> format, Args&&... args) const {
    if (!holds) throw error_at(key, fmt::format(format, std::forward<Args>(args)...));
  }

  bool is(const std::string& type) const { return lower_case(text("type")) == type; }
  bool with_relu() const { return flag("activation", false, "none", "relu"); }
  Activation activation(const std::string& key = "activation") const;

  const Shape& only_input() const;

  /// The first input's shape, which the others must share, perhaps apart from their channels.
  Shape branches(bool any_channels) const;

  /// A number, or the number of classes.
  Index width(const std::string& key) const;

  // One number for all, or one for each. Axes come outermost first.
  std::vector<float> per_channel(const std::string& key, double otherwise) const;
  std::vector<Index> per_axis(const std::string& key, const Bounds<Index>& bounds,
                              std::vector<Index> otherwise) const;

  /// Channels, and then up to three axes.
  Shape shape(const std::string& key) const;

  /// One that fits the input.
  Window window(bool pools) const;
  Window slides(bool pools) const;

  /// A window of one pixel, with the padding.
  Window border() const;
};

}  // namespace pragmanet
