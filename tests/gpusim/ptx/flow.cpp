#include "ptx/flow.hpp"

#include <algorithm>

namespace gpusim {
namespace {

struct Block {
  size_t begin = 0, end = 0;
  std::vector<int> successors;
  int number = 0;  // order of discovery: 0 before, kPlaced after
};

constexpr int kPlaced = INT32_MAX;

bool is_guarded(const Instruction& in) { return !in.guard.is_constant; }
bool jumps(const Instruction& in) { return in.flow >= Flow::kBranch && in.flow != Flow::kCall; }

// The decoder puts a branch before every label, so each target starts a block.
std::vector<Block> split(const std::vector<Instruction>& code) {
  std::vector<Block> blocks;
  std::vector<int> block_at(code.size());
  for (size_t i = 0; i < code.size(); ++i) {
    if (i == 0 || jumps(code[i - 1])) blocks.push_back({.begin = i});
    blocks.back().end = i + 1;
    block_at[i] = blocks.size() - 1;
  }
  for (Block& block : blocks) {
    const Instruction& last = code[block.end - 1];
    if (last.flow == Flow::kBranch) block.successors.push_back(block_at[last.immediate]);
    if (is_guarded(last)) block.successors.push_back(block_at[block.end]);
  }
  return blocks;
}

// Finds strongly connected components, sinks first. Without its head, a loop is searched again for inner
// loops.
struct Search {
  std::vector<Block>& blocks;
  std::vector<int> open, last_to_first;
  int count = 0;

  int visit(int index) {
    const size_t depth = open.size();
    open.push_back(index);
    const int number = blocks[index].number = ++count;
    int lowest = number;
    for (int next : blocks[index].successors)
      lowest = std::min(lowest, blocks[next].number ? blocks[next].number : visit(next));
    if (lowest < number) return lowest;

    for (size_t i = depth + 1; i < open.size(); ++i) blocks[open[i]].number = 0;
    open.resize(depth);
    blocks[index].number = kPlaced;
    for (int next : blocks[index].successors)
      if (!blocks[next].number) visit(next);
    last_to_first.push_back(index);
    return kPlaced;
  }
};

}  // namespace

void rank_instructions(std::vector<Instruction>& code) {
  std::vector<Block> blocks = split(code);
  Search search{blocks, {}, {}};
  search.visit(0);
  uint32_t rank = code.size();
  for (int index : search.last_to_first)
    for (size_t i = blocks[index].end; i-- > blocks[index].begin;) code[i].rank = rank--;
}

}  // namespace gpusim
