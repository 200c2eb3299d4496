#include "report/profiling/baseline.hpp"

#include <cmath>

#include "core/error.hpp"
#include "core/json.hpp"
#include "core/text.hpp"
#include "report/statistics.hpp"
#include "report/table.hpp"

namespace pragmanet {
namespace {

using Json = nlohmann::ordered_json;

constexpr Index kFewestSteps = 5;  // Fewer have no quartiles to speak of.

// These three were fitted to pairs of runs of one program on a shared machine.
constexpr double kLeastNoise = 0.04;  // Where memory lies changes from run to run, but not within one.
constexpr double kSpreads = 3;
constexpr double kLeastShare = 0.005;  // Of the step. Rows so small are at the mercy of what ran before them.

struct Row {
  std::string name, pass;
  double ms;
  Estimate share;
};

/// What is compared of a result.
struct Times {
  explicit Times(const Json& result)
      : steps(result.at("steps")),
        step{result.at("ms_per_batch"), result.at("ms_spread")},
        pace(result.value("pace_gflops", 0.0)) {
    for (const Json& kernel : result.at("kernels"))
      rows.push_back({kernel.at("name"),
                      kernel.at("pass"),
                      kernel.at("ms"),
                      {kernel.at("share"), kernel.at("share_spread")}});
  }

  const Row* find(const Row& like) const {
    const auto found = std::ranges::find_if(
        rows, [&](const Row& row) { return row.name == like.name && row.pass == like.pass; });
    return found == rows.end() ? nullptr : &*found;
  }

  Index steps;
  Estimate step;
  double pace;
  std::vector<Row> rows;
};

// Changes and noise are logarithms of ratios, so that they add.
double change(const Estimate& before, const Estimate& now) { return std::log(now.median / before.median); }

double spread(const Estimate& before, const Estimate& now) {
  return std::hypot(before.relative_spread(), now.relative_spread());
}

/// How much of a change in everything at once the machine could have caused.
double machine_noise(const Times& before, const Times& now) {
  const double pace = before.pace > 0 && now.pace > 0 ? std::abs(std::log(now.pace / before.pace)) : 0;
  return kLeastNoise + kSpreads * spread(before.step, now.step) + 2 * pace;
}

/// When one row grows, every other's share shrinks. This is their change: the median, weighted by time.
double common_change_of_share(const Times& before, const Times& now) {
  std::vector<std::pair<double, double>> changes;
  double weight = 0;
  for (const Row& row : now.rows) {
    if (const Row* old = before.find(row)) {
      changes.emplace_back(change(old->share, row.share), old->share.median);
      weight += old->share.median;
    }
  }
  std::ranges::sort(changes);
  double passed = 0;
  for (const auto& [value, share] : changes) {
    passed += share;
    if (passed >= weight / 2) return value;
  }
  return 0;
}

Json judge(const Row& row, double baseline_ms, double change, double noise, bool enough_steps) {
  const bool real = enough_steps && std::abs(change) > noise;
  return {{"name", row.name},
          {"pass", row.pass},
          {"baseline_ms", baseline_ms},
          {"ms", row.ms},
          {"change", std::expm1(change)},
          {"noise", std::expm1(noise)},
          {"verdict", !real        ? ""
                      : change > 0 ? "slower"
                                   : "faster"}};
}

Json other_settings(const Json& before, const Json& now) {
  Json differences = Json::object();
  for (const char* key : {"commit", "compiler", "flags", "hardware", "devices", "threads", "environment",
                          "backend", "precision", "fuse", "timers", "map", "slice", "data"}) {
    if (before.value(key, Json()) != now.value(key, Json()))
      differences[key] = {before.value(key, Json()), now.value(key, Json())};
  }
  return differences;
}

std::string backend_of(const Json& result) {
  return split(result.at("backend").get<std::string>(), ' ').front();
}

}  // namespace

Baseline::Baseline(const Path& path) : path_(path) {
  const std::string text = read_file(path, limits::kBaselineFile);
  try {
    const Json saved = parse_json<Json>(text);
    results_.push_back(saved);
    for (const Json& other : saved.value("others", Json::array())) results_.push_back(other);
    if (saved.at("format_version") != 1) throw Error("it has another format version than 1");
    for (const Json& result : results_) {
      if (!(Times(result).step.median > 0) || backend_of(result).empty() || !result.at("model").is_string() ||
          !result.at("parameters").is_number() || !result.at("batch").is_number()) {
        throw Error("it is damaged");
      }
    }
  } catch (const std::exception& error) {
    throw Error("{} is not the whole output of this version's 'bench --json'; save it again ({})",
                path.string(), error.what());
  }
}

void Baseline::require_same_work(const std::string& model, Index parameters, Index batch,
                                 bool inference) const {
  if (results_.front().value("inference", Json(false)) != inference)
    throw Error("{} was timed {} --inference", path_.string(), inference ? "without" : "with");
  const Json& saved = results_.front();
  if (saved["parameters"] != parameters || saved["batch"] != batch) {
    throw Error(
        "{} timed {} ({} parameters) at batch {}, and this is {} ({}) at batch {}; compare like with like",
        path_.string(), saved["model"].get<std::string>(), saved["parameters"].dump(), saved["batch"].dump(),
        model, parameters, batch);
  }
}

Json Baseline::compare(const Json& result) const {
  const auto same = std::ranges::find(results_, backend_of(result), backend_of);
  const Json& saved = same == results_.end() ? results_.front() : *same;
  const Times before(saved), now(result);
  const bool enough_steps = std::min(before.steps, now.steps) >= kFewestSteps;
  const double machine = machine_noise(before, now);
  const double whole = change(before.step, now.step), common = whole + common_change_of_share(before, now);
  const double drift = std::abs(common) < machine ? common : 0;

  Json rows = Json::array(), unmatched = Json::array();
  for (const Row& row : now.rows) {
    const Row* old = before.find(row);
    if (!old) {
      if (!before.rows.empty()) unmatched.push_back(row.name + ' ' + row.pass);
      continue;
    }
    const double noise = std::max(kLeastNoise + kSpreads * spread(old->share, row.share),
                                  std::log1p(kLeastShare / old->share.median));
    rows.push_back(judge(row, old->ms, change(old->share, row.share) + whole - drift, noise, enough_steps));
  }
  rows.push_back(judge({"step", "all", now.step.median}, before.step.median, whole, machine, enough_steps));
  return {{"file", path_.string()},
          {"differences", other_settings(saved, result)},
          {"drift", std::expm1(drift)},
          {"enough_steps", enough_steps},
          {"rows", rows},
          {"unmatched", unmatched}};
}

void Baseline::print(const Json& comparison) {
  const auto text = [](const Json& value) { return printable(plain_text(value)); };
  fmt::print("against {}\n", text(comparison["file"]));
  for (const auto& [key, values] : comparison["differences"].items())
    fmt::print("  {}: was {}, is {}\n", key, text(values[0]), text(values[1]));
  Table table({"layer", "pass", "was", "ms", "change", "noise", ""}, 2);
  Index real = 0;
  for (const Json& row : comparison["rows"]) {
    table.add({row["name"], row["pass"], fmt::format("{:.3f}", row["baseline_ms"].get<double>()),
               fmt::format("{:.3f}", row["ms"].get<double>()),
               fmt::format("{:+.1f}%", 100 * row["change"].get<double>()),
               fmt::format("{:.0f}%", 100 * row["noise"].get<double>()), row["verdict"]});
    real += text(row["verdict"]).empty() ? 0 : 1;
  }
  table.print();
  if (!comparison["unmatched"].empty())
    fmt::print("not in the baseline: {}\n", printable(listed(comparison["unmatched"])));
  if (comparison["drift"] != 0) {
    fmt::print(
        "all rows drifted by {:+.1f}% together, which is within the machine's noise; their changes leave "
        "that out\n",
        100 * comparison["drift"].get<double>());
  }
  if (comparison["enough_steps"]) {
    fmt::print("{} beyond the noise\n", counted(real, "difference"));
  } else {
    fmt::print("no verdict: the noise is unknown unless both runs have --steps {} or more\n", kFewestSteps);
  }
}

}  // namespace pragmanet
