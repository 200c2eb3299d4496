// A running warp. Its lanes may be at different places in the code, as on sm_70 and later.
#pragma once

#include <bit>
#include <memory>
#include <string>
#include <vector>

#include "ptx/program.hpp"

namespace gpusim {

class Team;

// The lanes of a mask, for a range-based loop.
struct Lanes {
  Mask rest;

  explicit Lanes(Mask mask) : rest(mask) {}
  Lanes begin() const { return *this; }
  Lanes end() const { return Lanes(0); }
  int operator*() const { return std::countr_zero(rest); }
  void operator++() { rest &= rest - 1; }
  bool operator==(const Lanes&) const = default;
};

// One call of a function, by the lanes that made it from the same place.
struct Frame {
  Function* function = nullptr;
  Frame* caller = nullptr;
  const Instruction* call = nullptr;
  Mask lanes = 0;  // none if the frame is free
  int depth = 0;
  uint32_t stack_base = 0;
  std::vector<Row> registers;

  uint32_t stack_end() const { return stack_base + function->stack_bytes; }
};

// Lanes that are at the same instruction of the same frame.
struct Path {
  enum State : uint8_t { kReady, kYielded, kAwaitsLanes, kAwaitsTeam };

  const Instruction* at;
  Frame* frame;
  Mask lanes;
  State state = kReady;

  // The value of a 32-bit operand in the first lane, and a predicate.
  uint32_t value(Operand operand) const;
  Mask& predicate(Operand operand) const;
};

// A cp.async that has not landed.
struct PendingCopy {
  std::byte* to;
  uint32_t group;
  uint8_t lane, words;
  uint32_t data[4];
};

struct Warp {
  Team* team = nullptr;
  int index = 0;
  Mask live = 0;            // lanes that have not exited
  std::vector<Path> paths;  // all but the running one
  Frame* frame = nullptr;   // of the running path
  Mask carry = 0;
  int polls = 0;  // atomic and volatile reads since the warp last let others run
  std::vector<PendingCopy> copies;
  uint32_t committed_groups[kWarpSize] = {};

  void start(Team& team, int index, Mask lanes, Function& kernel);
  // Runs until no path is ready. False if none was.
  bool run();
  // Lanes at the same place join up, and become ready.
  void add(Path path);

  template <class T>
  T* row(Operand operand) const {
    return reinterpret_cast<T*>(banks_[operand.is_constant] + operand.offset);
  }
  std::byte* stack(int lane) const { return stacks_.get() + size_t{stack_stride_} * lane; }
  uint32_t stack_stride() const { return stack_stride_; }

  // Ends the process with a message that says where the lane is.
  [[noreturn]] void fault(const Instruction& in, int lane, const std::string& what) const;

 private:
  void follow(Path path);
  bool leave(const Instruction& in, Path& path);
  bool lanes_meet(const Instruction& in, const Path& path);
  void call(const Instruction& in, Mask lanes);
  void return_from(Mask lanes);
  void exit(Mask lanes);
  Frame& enter(const Instruction* call, Function& function, Mask lanes);

  std::byte* banks_[2] = {};  // registers and constants of the running path
  std::vector<std::unique_ptr<Frame>> frames_;
  std::unique_ptr<std::byte[]> stacks_;
  uint32_t stack_stride_ = 0;
};

}  // namespace gpusim
