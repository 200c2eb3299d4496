// Decoded PTX: what the decoder produces and the interpreter runs.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "driver/support.hpp"

namespace gpusim {

class Module;
struct Instruction;
struct Warp;

// One bit for each lane of a warp.
using Mask = uint32_t;
constexpr Mask kAllLanes = ~Mask{0};

// kParam holds a kernel's arguments. The parameters of other functions live on the stack, in kLocal.
enum class Space : uint8_t { kGeneric, kGlobal, kConst, kShared, kLocal, kParam, kCode };

// The generic address of a space's first byte. No host or device pointer has these high bits.
constexpr int kWindowShift = 56;
constexpr uint64_t window(Space space) {
  return space < Space::kShared ? 0 : uint64_t(space) << kWindowShift;
}

// A 32-bit register of a whole warp. Narrower registers take one row too, and their upper bits mean
// nothing. A 64-bit register takes two rows, and a predicate is a single Mask.
struct alignas(64) Row {
  uint32_t words[kWarpSize];
};

struct Operand {
  uint32_t is_constant : 1 = 0;
  uint32_t offset : 31 = 0;  // in bytes, into the frame's registers or the function's constants
};

using Handler = void (*)(Warp&, const Instruction&, Mask lanes);

// What the scheduler must do about an instruction. Only kNext and kCollective have a handler.
enum class Flow : uint8_t { kNext, kCollective, kWarpBarrier, kBarrier, kBranch, kCall, kReturn, kExit };

enum class BarrierKind : uint8_t { kSync, kArrive, kCount, kAnd, kOr };

struct Instruction {
  Handler run = nullptr;
  Operand guard;
  Mask guard_flip = 0;
  Flow flow = Flow::kNext;
  bool counted = true;   // false for the steps that the decoder adds
  bool ordered = false;  // a volatile or atomic access, which is never a race; an aligned barrier
  uint8_t count = 0;     // elements of a vector
  Space space = Space::kGeneric;
  uint8_t mode = 0;       // means what the handler wants it to
  uint16_t rounding = 0;  // bits of the MXCSR register
  Operand operands[14];
  Operand members;        // the lanes that a collective instruction waits for
  uint32_t rank = 0;      // see flow.hpp
  int64_t immediate = 0;  // an address offset, a branch target or an index into Function::calls
  Handler inner = nullptr;
  int line = 0;
};

// Where a parameter lies in its function's stack frame, or among a kernel's arguments.
struct Parameter {
  uint32_t offset = 0, size = 0;
};

struct Function;

struct CallSite {
  Function* callee = nullptr;  // null if operand 0 holds its address
  std::vector<Parameter> arguments, results;
};

struct Function {
  Module* module = nullptr;
  std::string name;
  bool is_kernel = false;
  unsigned max_threads = kMaxThreadsPerTeam;
  uint32_t max_dynamic_shared_bytes = kMaxSharedBytes;
  std::vector<Parameter> parameters, results;
  std::vector<std::string> parameter_names, result_names;
  uint32_t parameter_bytes = 0;
  size_t body = 0;  // offset of its `{` in the PTX, or 0 if it is only declared
  int body_line = 0;

  // The rest is filled in by decode(), when the function is first needed.
  std::vector<Instruction> code;
  std::vector<Row> constants;
  std::vector<CallSite> calls;
  uint32_t register_rows = 0, stack_bytes = 0;
  bool has_atomics = false;
};

}  // namespace gpusim
