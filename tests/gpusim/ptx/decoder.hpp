// Turns statements into instructions. Each op_*.cpp knows one family of opcodes.
#pragma once

#include <map>
#include <span>
#include <string_view>
#include <vector>

#include "ptx/lanes.hpp"
#include "ptx/parser.hpp"

namespace gpusim {

// Fills in the function's code, unless that has been done.
void decode(Function& function);

// Thrown while decoding. The instruction is replaced by one that fails if it is ever reached.
struct Unsupported {};

inline void require(bool supported) {
  if (!supported) throw Unsupported();
}

template <class T>
constexpr Type kTypeOf = {std::is_same_v<T, bool>       ? Type::kPredicate
                          : std::is_floating_point_v<T> ? Type::kFloat
                          : std::is_signed_v<T>         ? Type::kSigned
                                                        : Type::kUnsigned,
                          std::is_same_v<T, bool> ? 0 : int(sizeof(T))};

constexpr Type kWord = kTypeOf<uint32_t>, kPredicate = kTypeOf<bool>;

// Calls body.operator()<T>() for the one of Ts that `type` names; `.b32` and the like count as unsigned.
template <class... Ts>
void for_type(Type type, auto body) {
  if (type.kind == Type::kBits) type.kind = Type::kUnsigned;
  require(((type == kTypeOf<Ts> && (body.template operator()<Ts>(), true)) || ...));
}

// The places of a function's constants, by their size and value.
using ConstantPool = std::map<std::pair<int, uint64_t>, Operand>;

// Builds the instruction for one statement, and the steps that must go before and after it.
class Decoder {
 public:
  Function& function;
  const Statement& statement;
  std::string_view name;    // the opcode up to its first dot
  std::vector<Type> types;  // the modifiers that are types, in order
  Instruction in;

  Decoder(Function& function, ConstantPool& constants, const Statement& statement);
  // Appends the result to the function. A modifier that nobody has taken makes the instruction unsupported.
  void finish();
  void finish_as_unsupported();

  bool take(std::string_view modifier);
  // The position in `choices` of the one that was there, or -1.
  int take_one(std::initializer_list<std::string_view> choices);
  void ignore(std::initializer_list<std::string_view> prefixes);
  Space take_space();

  Type type(size_t index = 0) const { return require(index < types.size()), types[index]; }
  size_t argument_count() const { return statement.arguments.size(); }
  const Argument& argument(size_t index) const {
    return require(index < argument_count()), statement.arguments[index];
  }
  const std::vector<Term>& terms(size_t index, size_t count) const;

  // Operands that hold a `type`, whatever the term is.
  Operand source(const Term& term, Type type, int64_t offset = 0);
  Operand source(size_t index, Type type) { return source(terms(index, 1)[0], type, argument(index).offset); }
  Operand destination(const Term& term, Type type);
  Operand destination(size_t index, Type type) { return destination(terms(index, 1)[0], type); }
  Operand constant(Type type, uint64_t bits);
  // The base of `[base + offset]`, as a 64-bit operand.
  Operand address(size_t index) { return source(terms(index, 1)[0], kTypeOf<uint64_t>); }

  // The usual instruction: argument 0 becomes lambda(argument 1, argument 2, ...) in each lane. The lambda
  // captures nothing, and its signature gives the operands' types; a bool is a predicate.
  template <class Lambda>
  void lanewise(Lambda) {
    lanewise<Lambda>(&Lambda::operator());
  }
  // Arguments 1, 2, ... are sources of these types.
  void operands(Handler handler, Type result, std::initializer_list<Type> sources);

  // Steps that the statement does not count as. They share its guard.
  void add_before(Handler handler, Operand to, Operand from, int64_t immediate = 0);
  void add_after(Handler handler, Operand to, Operand from);

 private:
  template <class Lambda, class Result, class... Inputs>
  void lanewise(Result (Lambda::*)(Inputs...) const) {
    operands(run_lanewise<Lambda, Result, Inputs...>, kTypeOf<Result>, {kTypeOf<Inputs>...});
  }
  Instruction step(Handler handler, Operand to, Operand from) const;

  ConstantPool& constants_;
  std::vector<std::string_view> modifiers_;
  std::vector<Instruction> before_, after_;
};

// Each returns false if the opcode is not of its family.
bool decode_control(Decoder& d);
bool decode_convert(Decoder& d);
bool decode_float(Decoder& d);
bool decode_integer(Decoder& d);
bool decode_matrix(Decoder& d);
bool decode_memory(Decoder& d);
bool decode_move(Decoder& d);
bool decode_warp(Decoder& d);

// A handler that sets operand 0 to a special register such as %tid.x, or null if there is none of that name.
Handler special_register(std::string_view name);

// Has a handler that is already set obey .rz, .rzi and the like, .ftz and .sat.
void take_float_modes(Decoder& d, Type result);

}  // namespace gpusim
