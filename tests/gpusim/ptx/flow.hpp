// Decides which lanes of a divided warp run first.
#pragma once

#include <vector>

#include "ptx/program.hpp"

namespace gpusim {

// Ranks the instructions so that control only ever passes to a higher rank, except back to the head of a
// loop, and so that all of a loop ranks below whatever follows it. A warp that always runs its
// lowest-ranked lanes then comes together again wherever its paths meet.
void rank_instructions(std::vector<Instruction>& code);

}  // namespace gpusim
