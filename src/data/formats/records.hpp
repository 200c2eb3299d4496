// What the formats that pack many samples into a file have in common.
#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "core/error.hpp"
#include "data/data_set.hpp"
#include "data/formats/input_file.hpp"

namespace pragmanet {

/// Where each sample of one split starts, and its label. A format fills this in on a first pass over its
/// files.
class Records {
 public:
  /// Reads the sample that the file stands at. `number` counts from 0 in the split.
  using Decode = std::function<void(InputFile& file, Index number, std::uint8_t* values, float* targets)>;

  /// The samples that follow lie in this file.
  void begin_file(const InputFile& file);
  void add(Index position);

  /// Of the latest sample. "3.0" is the label "3".
  void label(std::string text);

  Index count() const { return std::ssize(places_); }

  /// Each label once. A sample's `labels` entry is a position in this.
  std::vector<std::string> label_names() const;

  /// Streamed.
  Samples samples(const Shape& shape, Element element, Index target_size, Decode decode) const;

 private:
  struct Place {
    std::int32_t file;
    Index position;
  };

  std::vector<std::string> files_;
  std::vector<bool> compressed_;
  std::vector<Place> places_;
  std::unordered_map<std::string, std::int32_t> label_numbers_;
  std::vector<std::int32_t> labels_;
};

/// One split of a data set, as its format found it.
struct Split {
  Samples samples;
  std::vector<std::string> label_names;
  std::vector<std::string> class_names;  ///< Of the labels 0, 1 and so on, if the format knows them.
  Headings headings;
};

/// A split's files have inputs but no answers, as a competition's test set does.
class Unlabelled : public Error {
 public:
  using Error::Error;
};

/// Stores a number as the element with this index.
void store_value(double value, Element element, Index i, std::uint8_t* values);

/// Throws unless it is a whole number below the vocabulary, or there is no vocabulary and it is finite.
void require_fit_value(double value, Index vocabulary, const std::function<std::string()>& place);

}  // namespace pragmanet
