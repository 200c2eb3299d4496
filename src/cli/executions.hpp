// From options to devices, back ends and links.
#pragma once

#include "cli/options.hpp"
#include "train/execution.hpp"

namespace pragmanet::cli {

/// One for each back end.
std::vector<Execution> choose_executions(const Options& options, bool fuse_by_default = true);

inline Execution choose_execution(const Options& options, bool fuse_by_default = true) {
  return choose_executions(options, fuse_by_default).front();
}

/// Collective. Gives it the link that training needs if there are other ranks.
void connect_ranks(Execution& execution, const Options& options);

/// Throws if some device would get no image of a batch. `devices` are on each rank.
void require_image_for_each_device(Index batch, Index devices);

}  // namespace pragmanet::cli
