#include "ptx/shared.hpp"

#include <cstring>

#include "driver/memory.hpp"

namespace gpusim {
namespace {

constexpr uint32_t kEachByte = 0x01010101, kSeveral = 0xff;

// All ones in each byte of `word` that is not zero.
uint32_t nonzero_bytes(uint32_t word) {
  return ((((word & 0x7f7f7f7f) + 0x7f7f7f7f) | word) >> 7 & kEachByte) * 0xff;
}

// All ones in each byte that a warp other than `me` has marked.
uint32_t marked_by_others(uint32_t marks, uint32_t me) {
  return nonzero_bytes(marks) & nonzero_bytes(marks ^ me);
}

[[noreturn, gnu::cold]] void report(const Warp& warp, const Instruction& in, int lane, const char* mine,
                                    const char* theirs, uint32_t marks, int line) {
  const uint32_t other = marks >> std::countr_zero(marks) / 8 * 8 & 0xff;
  warp.fault(in, lane,
             format("shared-memory race: %s what %s %s (PTX line %d) with no barrier between", mine,
                    other == kSeveral ? "another warp" : format("warp %u", other - 1).c_str(), theirs, line));
}

}  // namespace

void SharedMemory::clear() {
  placed_.clear();
  used_ = declared_ = 0;
  synchronize();
}

std::byte* SharedMemory::bytes_of(const SharedVariable& variable, uint32_t size) {
  for (const Placed& placed : placed_)
    if (placed.address == variable.address) return &bytes_[placed.offset];
  const uint32_t offset = align_up(used_, 16) + variable.address % 16;
  if (offset + size >= kCapacity || declared_ + size > uint32_t(simulated_card().team_shared_kib) << 10)
    return nullptr;
  declared_ += size;
  placed_.push_back({variable.address, offset});
  used_ = offset + size;
  return static_cast<std::byte*>(std::memset(&bytes_[offset], kFreshByte, size));
}

void SharedMemory::read(const Warp& warp, const Instruction& in, std::byte* const* places, Mask lanes,
                        uint32_t bytes) {
  const uint32_t me = mark_of(warp);
  for (uint32_t part = 0; part < bytes; part += 4)
    for (int lane : Lanes(lanes)) {
      const uint32_t offset = places[lane] - bytes_.data() + part, touched = bytes_touched(offset, bytes);
      History& word = history(offset);
      if (word.writers)
        if (const uint32_t clash = marked_by_others(word.writers, me) & touched)
          report(warp, in, lane, "reads", "wrote", word.writers & clash, word.write_line);
      if (word.readers == ~0u || word.readers == me) continue;
      word.readers |= (word.readers ? me | marked_by_others(word.readers, me) : me) & touched;
      word.read_line = in.line;
    }
}

void SharedMemory::write_again(const Warp& warp, const Instruction& in, int lane, History& word,
                               uint32_t touched, bool changes) {
  const uint32_t me = mark_of(warp);
  if (word.writers == me && !word.readers) return;
  const uint32_t other_writers = marked_by_others(word.writers, me) & touched;
  // Warps that all store the same value do no harm, and OpenMP's runtime has them do so.
  if (!changes) {
    word.writers &= ~other_writers;
    return;
  }
  if (other_writers)
    report(warp, in, lane, "overwrites", "wrote", word.writers & other_writers, word.write_line);
  if (const uint32_t clash = marked_by_others(word.readers, me) & touched)
    report(warp, in, lane, "overwrites", "read", word.readers & clash, word.read_line);
  word.writers |= me & touched;
  word.write_line = in.line;
}

}  // namespace gpusim
