// A team's shared memory, and the record of which warps have touched each byte since the last barrier.
#pragma once

#include <utility>
#include <vector>

#include "ptx/module.hpp"
#include "ptx/warp.hpp"

namespace gpusim {

class SharedMemory {
 public:
  // Forgets all variables, for a new team.
  void clear();
  // A variable's bytes, which are fresh when first asked for. Null if the team has too many.
  std::byte* bytes_of(const SharedVariable& variable, uint32_t size);

  // No access before this can race with one after it.
  void synchronize() { ++epoch_; }
  // Both end the process if the access races with another warp's. The first only takes note; the second
  // writes.
  void read(const Warp& warp, const Instruction& in, std::byte* const* places, Mask lanes, uint32_t bytes);
  template <class T>
  void write(const Warp& warp, const Instruction& in, int lane, std::byte* place, T value) {
    if constexpr (sizeof(T) == 8) {
      write(warp, in, lane, place, uint32_t(value));
      write(warp, in, lane, place + 4, uint32_t(value >> 32));
    } else {
      const uint32_t offset = place - bytes_.data();
      const bool changes = std::exchange(*reinterpret_cast<T*>(place), value) != value;
      History& word = history(offset);
      if (word.readers | word.writers)
        return write_again(warp, in, lane, word, bytes_touched(offset, sizeof(T)), changes);
      word.writers = changes ? mark_of(warp) & bytes_touched(offset, sizeof(T)) : 0;
      word.write_line = in.line;
    }
  }

 private:
  static constexpr uint32_t kCapacity = 256 << 10;

  // For one word. Each byte of `readers` and `writers` holds 0, a warp's index plus 1, or kSeveral.
  struct History {
    uint32_t epoch = 0, readers = 0, writers = 0;
    int read_line = 0, write_line = 0;
  };
  struct Placed {
    uint32_t address, offset;
  };

  static uint32_t mark_of(const Warp& warp) { return (warp.index + 1) * 0x01010101; }
  static uint32_t bytes_touched(uint32_t offset, uint32_t bytes) {
    return bytes >= 4 ? ~0u : ((1u << 8 * bytes) - 1) << 8 * (offset % 4);
  }
  History& history(uint32_t offset) {
    History& word = histories_[offset / 4];
    if (word.epoch != epoch_) word = {epoch_};
    return word;
  }
  void write_again(const Warp& warp, const Instruction& in, int lane, History& word, uint32_t touched,
                   bool changes);

  std::vector<std::byte> bytes_ = std::vector<std::byte>(kCapacity);
  std::vector<History> histories_ = std::vector<History>(kCapacity / 4);
  std::vector<Placed> placed_;
  uint32_t used_ = 0, declared_ = 0, epoch_ = 0;
};

}  // namespace gpusim
