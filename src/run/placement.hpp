// From settings to devices, back ends and links.
#pragma once

#include "run/settings.hpp"
#include "train/execution.hpp"

namespace pragmanet::run {

/// One for each back end.
std::vector<Execution> choose_executions(const Settings& settings, bool fuse_by_default = true);

Execution choose_execution(const Settings& settings, bool fuse_by_default = true);

/// Collective. Gives it the link that training needs if there are other ranks.
void connect_ranks(Execution& execution, const Settings& settings);

/// Throws if some device would get no image of a batch. `devices` are on each rank.
void require_image_for_each_device(Index batch, Index devices);

}  // namespace pragmanet::run
