// Reads a function's body into statements, giving each register and stack variable its place.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "ptx/lexer.hpp"
#include "ptx/program.hpp"

namespace gpusim {

struct Term {
  enum Kind : uint8_t {
    kRegister,
    kNumber,
    kVariable,
    kLabel,
    kOther
  } kind = kOther;  // kOther: `_`, `%tid.x`, ...
  std::string_view name;
  bool negated = false;
  Operand place;      // of a register
  uint32_t size = 0;  // of a register (0 for a predicate, else 4 or 8) or of a variable
  Space space = Space::kGeneric;
  Number value;  // a number, a variable's address (in kLocal, within the frame), or a label's statement
};

// A term, an address `[term + offset]`, or a list: `{a, b}`, `(a, b)` or `a|b`.
struct Argument {
  std::vector<Term> terms;
  bool in_parentheses = false;
  int64_t offset = 0;
};

struct Statement {
  std::string_view opcode;  // with its modifiers; empty for a label
  std::optional<Term> guard;
  std::vector<Argument> arguments;
  int line = 0;
};

std::vector<Statement> parse_body(Function& function);

// A new register of 4 or 8 bytes, or a predicate if `bytes` is 0.
Operand add_register(Function& function, int bytes);

}  // namespace gpusim
