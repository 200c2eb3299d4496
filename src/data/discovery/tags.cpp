#include "data/discovery/tags.hpp"

#include <algorithm>
#include <span>

#include "core/checksum.hpp"
#include "core/error.hpp"
#include "core/text.hpp"
#include "data/classes.hpp"
#include "data/discovery/label_list.hpp"

namespace pragmanet {
namespace {

/// Now, or as each is read.
void for_each_row(Samples& samples,
                  const std::function<void(Index sample, std::span<float> targets)>& visit) {
  const Index size = samples.target_size;
  if (!samples.is_streamed()) {
    for (Index n = 0; n < samples.count; ++n) visit(n, std::span(samples.targets).subspan(n * size, size));
    return;
  }
  samples.open = [open = samples.open, visit, size] {
    return [read = open(), visit, size](Index sample, std::uint8_t* values, float* targets) {
      read(sample, values, targets);
      visit(sample, std::span(targets, size));
    };
  };
}

}  // namespace

void give_tags(Samples& samples, const std::vector<std::string>& sets,
               const std::vector<std::string>& classes) {
  const ClassFinder find_class(classes);
  const auto members = std::make_shared<std::vector<std::vector<std::int32_t>>>(sets.size());
  for (const std::int32_t label : std::set(samples.labels.begin(), samples.labels.end())) {
    for (const std::string& name : tags_in(sets[label])) {
      const std::optional<std::int32_t> found = find_class(name);
      if (!found)
        throw Error("{} has pictures of '{}', but the classes trained on are: {}", samples.source.string(),
                    name, listed(classes));
      (*members)[label].push_back(*found);
    }
  }
  const auto labels = std::make_shared<std::vector<std::int32_t>>(std::exchange(samples.labels, {}));
  const auto fill = [members, labels](Index sample, std::span<float> targets) {
    std::ranges::fill(targets, 0.0F);
    for (const std::int32_t member : (*members)[(*labels)[sample]]) targets[member] = 1;
  };
  samples.target_size = std::ssize(classes);
  if (!samples.is_streamed()) {
    require_host_memory(1.0 * samples.count * bytes_of<float>(samples.target_size),
                        "the labels of " + samples.source.string());
    samples.targets.resize(samples.count * samples.target_size);
  }
  for_each_row(samples, fill);
  std::vector<float> row(classes.size());
  for (Index n = 0; n < std::ssize(samples.checksums); ++n) {
    fill(n, row);
    samples.checksums[n].targets = checksum(row);
  }
}

void require_chances(Samples& samples) {
  for_each_row(samples, [source = samples.source](Index sample, std::span<float> targets) {
    for (const float target : targets) {
      if (!(target >= 0 && target <= 1))
        throw Error("sample {} of {} has the target {}, but binary_cross_entropy takes 0 to 1", sample,
                    source.string(), target);
    }
  });
}

void reorder_tags(Samples& samples, const std::vector<std::int32_t>& places) {
  for_each_row(samples, [places](Index, std::span<float> targets) {
    const std::vector old(targets.begin(), targets.end());
    for (std::size_t c = 0; c < old.size(); ++c) targets[places[c]] = old[c];
  });
}

}  // namespace pragmanet
