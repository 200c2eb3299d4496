#pragma once

#include <set>

#include "cli/options.hpp"
#include "run/predictor.hpp"

namespace pragmanet::cli {

/// Writes what a model that segments predicts into the folder of --out, and prints each file's name.
class MaskWriter {
 public:
  MaskWriter(const Options& options, Predictor& predictor);

  /// A PNG for each picture. They are taken a few at a time, since their probabilities are large.
  void write(const std::vector<LabelledFile>& files);

  /// One .npy array for all.
  void write(Samples samples, const Path& source);

 private:
  Path claim(const Path& source, const char* extension);
  std::vector<std::uint8_t> classes_of(const Evaluation& result, Index sample) const;
  void announce(const Path& source, const Path& mask) const;

  const Options& options_;
  Predictor& predictor_;
  Shape scores_;
  std::set<Path> claimed_;
};

}  // namespace pragmanet::cli
