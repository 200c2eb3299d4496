#include "ptx/parser.hpp"

#include <algorithm>
#include <unordered_map>

#include "ptx/module.hpp"

namespace gpusim {
namespace {

struct Scope {
  int parent = -1;
  uint32_t stack_top = 0;
  std::unordered_map<std::string_view, Term> names;
  std::unordered_map<std::string_view, int> families;  // `.reg .b32 %r<9>` declares the family `%r`
};

Term variable(Space space, uint64_t address, uint64_t size) {
  return {.kind = Term::kVariable, .size = uint32_t(size), .space = space, .value = {.bits = address}};
}

class Parser {
 public:
  explicit Parser(Function& function)
      : function_(function), lexer_(function.module->text(), function.body, function.body_line), scopes_(1) {
    declare(function.parameter_names, function.parameters);
    declare(function.result_names, function.results);
    function.stack_bytes = scopes_[0].stack_top = function.is_kernel ? 0 : function.parameter_bytes;
  }

  std::vector<Statement> parse() {
    do {
      if (lexer_.take("{")) {
        scopes_.push_back({.parent = scope_, .stack_top = scopes_[scope_].stack_top});
        scope_ = scopes_.size() - 1;
      } else if (lexer_.take("}")) {
        scope_ = scopes_[scope_].parent;
      } else if (lexer_.peek().starts_with('.')) {
        directive();
      } else if (!lexer_.take(";")) {
        statement();
      }
    } while (scope_ != 0);
    resolve_later_labels();
    return std::move(statements_);
  }

 private:
  void declare(const std::vector<std::string>& names, const std::vector<Parameter>& places) {
    const Space space = function_.is_kernel ? Space::kParam : Space::kLocal;
    for (size_t i = 0; i < names.size(); ++i)
      scopes_[0].names[names[i]] = variable(space, places[i].offset, places[i].size);
  }

  Term new_register(int bytes) {
    const uint32_t size = bytes ? std::max(bytes, 4) : 0;
    return {.kind = Term::kRegister, .place = add_register(function_, size), .size = size};
  }

  void directive() {
    Scope& scope = scopes_[scope_];
    if (lexer_.peek() == ".loc" || lexer_.peek() == ".file") return lexer_.skip_line();
    const std::string_view word = lexer_.next();
    if (word.starts_with(".reg")) {
      const auto type = Type::named(word == ".reg" ? lexer_.next().substr(1) : word.substr(5));
      if (!type) lexer_.reject("unknown type of register");
      do {
        const std::string_view name = lexer_.next();
        if (lexer_.take("<"))
          scope.families[name] = type->bytes, lexer_.skip_past(">");
        else
          scope.names[name] = new_register(type->bytes);
      } while (lexer_.take(","));
    } else if (word == ".local" || word == ".param") {
      const Declaration local = lexer_.declaration();
      const uint32_t offset = align_up(scope.stack_top, local.alignment);
      scope.names[local.name] = variable(Space::kLocal, offset, local.size);
      scope.stack_top = offset + local.size;
      function_.stack_bytes = std::max(function_.stack_bytes, scope.stack_top);
    } else if (word == ".shared") {
      const auto [name, symbol] = function_.module->define_variable(lexer_, Space::kShared);
      scope.names[name] = variable(symbol.space, symbol.address, symbol.size);
    } else if (word == ".pragma") {
      lexer_.skip_past(";");
    } else {
      lexer_.reject("unknown directive " + std::string(word));
    }
  }

  void statement() {
    Statement result{.line = lexer_.line()};
    if (lexer_.take("@")) result.guard = term();
    result.opcode = lexer_.next();
    if (result.opcode.empty()) lexer_.reject("expected an instruction");
    if (lexer_.take(":")) {
      if (lexer_.take(".branchtargets")) {
        for (; !lexer_.take(";"); lexer_.take(",")) branch_targets_[result.opcode].push_back(lexer_.next());
        return;
      }
      if (lexer_.peek() == ".callprototype" || lexer_.peek().ends_with("targets"))
        return lexer_.skip_past(";");
      scopes_[scope_].names[result.opcode] = {.kind = Term::kLabel, .value = {.bits = statements_.size()}};
      result.opcode = {};
    } else {
      for (; !lexer_.take(";"); lexer_.take(",")) result.arguments.push_back(argument());
    }
    result.opcode.starts_with("brx.idx") && !result.guard ? add_indexed_branch(result)
                                                          : add(std::move(result));
  }

  void add(Statement statement) {
    statements_.push_back(std::move(statement));
    scope_of_statement_.push_back(scope_);
  }

  // It becomes a comparison and a branch for each target. An index beyond them is undefined, and traps.
  void add_indexed_branch(const Statement& branch) {
    const Term chosen = new_register(0);
    uint64_t index = 0;
    for (const std::string_view target : branch_targets_[branch.arguments.at(1).terms.at(0).name]) {
      const Term number{.kind = Term::kNumber, .value = {.bits = index++}};
      add({"setp.eq.u32", {}, {{{chosen}}, branch.arguments[0], {{number}}}, branch.line});
      add({"bra", chosen, {{{Term{.name = target}}}}, branch.line});
    }
    add({"trap", {}, {}, branch.line});
  }

  Argument argument() {
    Argument result{.in_parentheses = lexer_.peek() == "("};
    const char* end = lexer_.take("{") ? "}" : lexer_.take("(") ? ")" : lexer_.take("[") ? "]" : nullptr;
    if (end && lexer_.take(end)) return result;
    do result.terms.push_back(term());
    while (lexer_.take(end ? "," : "|"));
    while (lexer_.take("+") || lexer_.peek() == "-") result.offset += lexer_.number().bits;
    if (end) lexer_.expect(end);
    return result;
  }

  Term term() {
    if (lexer_.at_number()) return {.kind = Term::kNumber, .value = lexer_.number()};
    const bool negated = lexer_.take("!");
    if (lexer_.peek().empty() || lexer_.peek() == ";") lexer_.reject("expected an operand");
    const std::string_view name = lexer_.next();
    Term result = look_up(name, scope_);
    result.name = name;
    result.negated = negated;
    return result;
  }

  Term look_up(std::string_view name, int innermost) {
    const std::string_view family = name.substr(0, name.find_last_not_of("0123456789") + 1);
    for (int index = innermost; index >= 0; index = scopes_[index].parent) {
      Scope& scope = scopes_[index];
      if (const auto found = scope.names.find(name); found != scope.names.end()) return found->second;
      if (const auto found = scope.families.find(family); found != scope.families.end() && family != name)
        return scope.names[name] = new_register(found->second);
    }
    if (const Symbol* symbol = function_.module->symbol(name))
      return variable(symbol->space, symbol->address, symbol->size);
    if (name == "WARP_SZ") return {.kind = Term::kNumber, .value = {.bits = kWarpSize}};
    return {.name = name};
  }

  void resolve_later_labels() {
    for (size_t i = 0; i < statements_.size(); ++i)
      if (statements_[i].opcode.starts_with("bra"))
        for (Argument& argument : statements_[i].arguments)
          for (Term& target : argument.terms) target = look_up(target.name, scope_of_statement_[i]);
  }

  Function& function_;
  Lexer lexer_;
  std::vector<Scope> scopes_;
  int scope_ = 0;
  std::unordered_map<std::string_view, std::vector<std::string_view>> branch_targets_;
  std::vector<Statement> statements_;
  std::vector<int> scope_of_statement_;
};

}  // namespace

std::vector<Statement> parse_body(Function& function) { return Parser(function).parse(); }

Operand add_register(Function& function, int bytes) {
  const uint32_t first_row = function.register_rows;
  function.register_rows += bytes == 8 ? 2 : 1;
  return {.offset = uint32_t(first_row * sizeof(Row))};
}

}  // namespace gpusim
