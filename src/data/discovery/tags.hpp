// Samples that have any number of classes. Each has a target for every class, which is 1 if it has that one.
#pragma once

#include "data/data_set.hpp"

namespace pragmanet {

/// Makes targets of labels, each of which is a position among the `sets` that `tag_set` made.
void give_tags(Samples& samples, const std::vector<std::string>& sets,
               const std::vector<std::string>& classes);

/// Those that are streamed are refused when they are read.
void require_chances(Samples& samples);

/// Target c moves to places[c].
void reorder_tags(Samples& samples, const std::vector<std::int32_t>& places);

}  // namespace pragmanet
