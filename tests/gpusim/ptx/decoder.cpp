#include "ptx/decoder.hpp"

#include <algorithm>

#include "ptx/flow.hpp"

namespace gpusim {
namespace {

template <class From, class To>
void resize(Warp& warp, const Instruction& in, Mask lanes) {
  const Source<From> from(warp, in.operands[1]);
  set_lanes<To>(warp, in.operands[0], lanes, [&](int lane) { return from[lane]; });
}

void negate(Warp& warp, const Instruction& in, Mask lanes) {
  set_predicate(warp, in.operands[0], lanes, ~*warp.row<Mask>(in.operands[1]));
}

void stack_address(Warp& warp, const Instruction& in, Mask lanes) {
  const uint64_t address = warp.frame->stack_base + in.immediate;
  set_lanes<uint64_t>(warp, in.operands[0], lanes, [&](int) { return address; });
}

void unsupported(Warp& warp, const Instruction& in, Mask lanes) {
  warp.fault(in, *Lanes(lanes), "this instruction is not simulated");
}

uint32_t slot_bytes(Type type) { return type.bytes ? std::max(type.bytes, 4) : 0; }

void decode_statement(Function& function, ConstantPool& constants, const Statement& statement) {
  Decoder d(function, constants, statement);
  try {
    require(decode_control(d) || decode_move(d) || decode_memory(d) || decode_convert(d) || decode_warp(d) ||
            decode_matrix(d) || decode_float(d) || decode_integer(d));
    d.finish();
  } catch (Unsupported) {
    d.finish_as_unsupported();
  }
}

// An unguarded instruction that the PTX does not contain.
void append(Function& function, ConstantPool& constants, Flow flow, int line, size_t target) {
  const Statement statement{.line = line};
  Decoder d(function, constants, statement);
  d.in.flow = flow;
  d.in.counted = false;
  d.in.immediate = target;
  d.finish();
}

}  // namespace

void decode(Function& function) {
  if (!function.code.empty()) return;
  const std::vector<Statement> statements = parse_body(function);
  ConstantPool constants;
  std::vector<size_t> position_of_label(statements.size());
  for (size_t i = 0; i < statements.size(); ++i) {
    if (!statements[i].opcode.empty()) {
      decode_statement(function, constants, statements[i]);
      continue;
    }
    // Falling into a label is a branch too: lanes may be waiting there.
    append(function, constants, Flow::kBranch, statements[i].line, i);
    position_of_label[i] = function.code.size();
  }
  append(function, constants, Flow::kReturn, function.body_line, 0);
  for (Instruction& in : function.code)
    if (in.flow == Flow::kBranch) in.immediate = position_of_label[in.immediate];
  rank_instructions(function.code);
}

Decoder::Decoder(Function& function, ConstantPool& constants, const Statement& statement)
    : function(function), statement(statement), constants_(constants) {
  for (std::string_view rest = statement.opcode; !rest.empty();) {
    const std::string_view word = rest.substr(0, rest.find('.'));
    rest.remove_prefix(std::min(word.size() + 1, rest.size()));
    if (name.empty())
      name = word;
    else if (const auto named = Type::named(word))
      types.push_back(*named);
    else
      modifiers_.push_back(word);
  }
  in.line = statement.line;
  in.guard = statement.guard ? statement.guard->place : constant(kTypeOf<bool>, 1);
  in.guard_flip = statement.guard && statement.guard->negated ? kAllLanes : 0;
}

void Decoder::finish() {
  require(modifiers_.empty() && (in.run || in.flow != Flow::kNext));
  require(!statement.guard || statement.guard->kind == Term::kRegister);
  function.code.insert(function.code.end(), before_.begin(), before_.end());
  function.code.push_back(in);
  function.code.insert(function.code.end(), after_.begin(), after_.end());
}

void Decoder::finish_as_unsupported() {
  Instruction& failure = function.code.emplace_back(step(unsupported, {}, {}));
  if (statement.guard && statement.guard->kind != Term::kRegister)
    failure.guard = constant(kTypeOf<bool>, !failure.guard_flip);
}

bool Decoder::take(std::string_view modifier) {
  const auto found = std::ranges::find(modifiers_, modifier);
  return found != modifiers_.end() && (modifiers_.erase(found), true);
}

int Decoder::take_one(std::initializer_list<std::string_view> choices) {
  const auto found = std::ranges::find_if(choices, [&](std::string_view choice) { return take(choice); });
  return found == choices.end() ? -1 : found - choices.begin();
}

void Decoder::ignore(std::initializer_list<std::string_view> prefixes) {
  for (std::string_view prefix : prefixes)
    std::erase_if(modifiers_, [&](std::string_view word) {
      return prefix.ends_with(':') ? word.starts_with(prefix) : word == prefix;
    });
}

Space Decoder::take_space() {
  if (take("shared::cta")) return Space::kShared;
  return Space(take_one({"global", "const", "shared", "local", "param"}) + 1);
}

const std::vector<Term>& Decoder::terms(size_t index, size_t count) const {
  require(argument(index).terms.size() == count);
  return argument(index).terms;
}

Operand Decoder::constant(Type type, uint64_t bits) {
  if (type.kind == Type::kPredicate) bits = bits ? kAllLanes : 0;
  const int rows = type.bytes == 8 ? 2 : 1;
  const Operand next{.is_constant = 1, .offset = uint32_t(function.constants.size() * sizeof(Row))};
  const auto [entry, is_new] = constants_.try_emplace({rows, bits}, next);
  for (int i = 0; is_new && i < rows; ++i) {
    Row& row = function.constants.emplace_back();
    for (int word = 0; word < kWarpSize; ++word) row.words[word] = bits >> (word % rows * 32);
  }
  return entry->second;
}

Operand Decoder::source(const Term& term, Type type, int64_t offset) {
  if (term.kind == Term::kNumber) return constant(type, term.value.bits_as(type) + offset);
  if (term.kind == Term::kVariable && term.space != Space::kLocal)
    return constant(type, term.value.bits + offset);

  Operand place = term.place;
  uint32_t size = term.size;
  if (term.kind == Term::kVariable) {
    add_before(stack_address, place = add_register(function, size = 8), {}, term.value.bits + offset);
  } else if (term.kind != Term::kRegister) {
    const Handler read = special_register(term.name);
    require(read);
    add_before(read, place = add_register(function, size = 4), {});
  }
  require((size == 0) == (type.kind == Type::kPredicate));
  if (size == slot_bytes(type) && !term.negated) return place;
  const Operand changed = add_register(function, slot_bytes(type));
  add_before(term.negated ? negate
             : size == 8  ? resize<uint64_t, uint32_t>
                          : resize<uint32_t, uint64_t>,
             changed, place);
  return changed;
}

Operand Decoder::destination(const Term& term, Type type) {
  if (term.name == "_") return add_register(function, slot_bytes(type));
  require(term.kind == Term::kRegister);
  if (term.size == slot_bytes(type)) return term.place;
  require(term.size == 8 && slot_bytes(type) == 4);
  const Operand narrow = add_register(function, 4);
  add_after(type.kind == Type::kSigned ? resize<int32_t, int64_t> : resize<uint32_t, uint64_t>, term.place,
            narrow);
  return narrow;
}

void Decoder::operands(Handler handler, Type result, std::initializer_list<Type> sources) {
  require(argument_count() == sources.size() + 1);
  in.run = handler;
  in.operands[0] = destination(0, result);
  for (size_t i = 1; Type type : sources) in.operands[i] = source(i, type), ++i;
}

Instruction Decoder::step(Handler handler, Operand to, Operand from) const {
  return {.run = handler,
          .guard = in.guard,
          .guard_flip = in.guard_flip,
          .counted = false,
          .operands = {to, from},
          .line = in.line};
}

void Decoder::add_before(Handler handler, Operand to, Operand from, int64_t immediate) {
  before_.emplace_back(step(handler, to, from)).immediate = immediate;
}

void Decoder::add_after(Handler handler, Operand to, Operand from) {
  after_.push_back(step(handler, to, from));
}

}  // namespace gpusim
