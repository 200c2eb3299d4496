// One record of a TFRecord file: a length, its checksum, a protobuf `Example`, and its checksum.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "data/formats/input_file.hpp"

namespace pragmanet {

/// A list of byte strings, or of numbers.
struct Feature {
  std::vector<std::string_view> strings;
  std::vector<double> numbers;
};

class Example {
 public:
  static constexpr Index kFraming = 16;

  /// Reads just a record's head. Nothing at the end of the file. `place` names the record in errors.
  static std::optional<Index> read_length(InputFile& file, const std::string& place);

  /// Reads the rest of it.
  Example(InputFile& file, Index length, std::string place);
  Example(const Example&) = delete;

  /// The one with this name or, if that is empty, with the first of the usual names that is there.
  const Feature& feature(const std::string& name, const std::vector<std::string>& usual) const;

 private:
  std::string place_, bytes_;
  std::map<std::string, Feature> features_;
};

}  // namespace pragmanet
