// `bench --baseline`: which differences from a saved result are more than noise. docs/profiling.md has the
// rule.
#pragma once

#include <nlohmann/json.hpp>
#include <string>

#include "core/files.hpp"

namespace pragmanet {

class Baseline {
 public:
  /// Refuses a file that isn't the whole output of `bench --json`.
  explicit Baseline(const Path& path);

  /// Refuses a baseline of other work.
  void require_same_work(const std::string& model, Index parameters, Index batch, bool inference) const;

  /// A result of `bench` against the saved one of the same back end, or else the first.
  nlohmann::ordered_json compare(const nlohmann::ordered_json& result) const;

  static void print(const nlohmann::ordered_json& comparison);

 private:
  Path path_;
  std::vector<nlohmann::ordered_json> results_;
};

}  // namespace pragmanet
