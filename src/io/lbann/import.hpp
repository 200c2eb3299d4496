// A run from LBANN's three prototext files. docs/lbann.md says what they may hold.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "data/discovery/named_files.hpp"
#include "nn/model.hpp"

namespace pragmanet::lbann {

struct Arguments {
  std::map<std::string, std::optional<Path>> paths;  ///< By option: "--model", "--data_filedir".
  std::optional<Index> epochs, batch;

  std::optional<Path> path(const std::string& option) const {
    return paths.contains(option) ? paths.at(option) : std::nullopt;
  }
};

struct Metric {
  std::string ours;  ///< As an Evaluation knows it.
  std::string name, unit;
};

struct Run {
  Model model;
  NamedFiles files;
  std::vector<Metric> metrics;
};

/// Opens the training samples, since their size is the model's input. Whatever is accepted but has no effect
/// gets a notice.
Run import_run(const Arguments& arguments);

}  // namespace pragmanet::lbann
