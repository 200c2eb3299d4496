#include "ptx/module.hpp"

#include <bit>
#include <cstring>

#include "driver/memory.hpp"

namespace gpusim {
namespace {

constexpr uint32_t kSharedMargin = 1 << 15;

// Aligned as declared and no better, so that relying on more is caught.
uint32_t shared_address(size_t index, uint32_t alignment) {
  return ((index + 1) << kSharedRangeShift) + kSharedMargin + alignment;
}

void read_parameters(Lexer& lexer, uint32_t& bytes, std::vector<Parameter>& places,
                     std::vector<std::string>& names) {
  if (!lexer.take("(")) return;
  for (; !lexer.take(")"); lexer.take(",")) {
    lexer.expect(".param");
    const Declaration parameter = lexer.declaration();
    bytes = align_up(bytes, parameter.alignment);
    places.push_back({bytes, uint32_t(parameter.size)});
    names.emplace_back(parameter.name);
    bytes += parameter.size;
  }
}

}  // namespace

Module::Module(std::string ptx, int device) : text_(std::move(ptx)), device_(device) {
  shared_.push_back({"dynamic shared memory", shared_address(0, 16), 0});
  for (Lexer lexer(text_, 0, 1); !lexer.peek().empty();) {
    const std::string_view word = lexer.peek();
    if (word == ".version" || word == ".target" || word == ".address_size" || word == ".file") {
      lexer.skip_line();
    } else if (word == ".section") {
      lexer.skip_braces();
    } else if (word == ".pragma") {
      lexer.skip_past(";");
    } else if (lexer.take(".alias")) {
      const std::string_view name = lexer.next();
      lexer.expect(",");
      symbols_[name] = {Space::kCode, read_value(lexer, {})};
      lexer.expect(";");
    } else if (word == ".entry" || word == ".func") {
      read_function(lexer, lexer.next() == ".entry");
    } else if (word == ".global" || word == ".const" || word == ".shared") {
      lexer.next();
      symbols_.insert(define_variable(lexer, word == ".global"  ? Space::kGlobal
                                             : word == ".const" ? Space::kConst
                                                                : Space::kShared));
    } else if (!lexer.take(".visible") && !lexer.take(".weak") && !lexer.take(".extern") &&
               !lexer.take(".common")) {
      lexer.reject("expected a variable or a function");
    }
  }
}

Module::~Module() {
  for (uint64_t address : allocations_) Memory::instance().release(address);
}

void Module::read_function(Lexer& lexer, bool is_kernel) {
  Function function;
  function.module = this;
  function.is_kernel = is_kernel;
  read_parameters(lexer, function.parameter_bytes, function.results, function.result_names);
  const std::string_view name = lexer.next();
  function.name = name;
  read_parameters(lexer, function.parameter_bytes, function.parameters, function.parameter_names);
  while (lexer.peek() != "{" && !lexer.take(";")) {
    if (lexer.take(".maxntid") || lexer.take(".reqntid")) {
      function.max_threads = lexer.number().bits;
      while (lexer.take(",")) function.max_threads *= lexer.number().bits;
    } else if (lexer.peek() == ".pragma") {
      lexer.skip_past(";");
    } else if (lexer.next().empty()) {
      lexer.reject("expected a function body");
    }
  }
  if (lexer.peek() == "{") {
    function.body = lexer.offset();
    function.body_line = lexer.line();
    lexer.skip_braces();
  }

  const auto [entry, is_new] =
      symbols_.try_emplace(name, Symbol{Space::kCode, window(Space::kCode) + functions_.size()});
  if (is_new)
    functions_.push_back(std::move(function));
  else if (entry->second.space != Space::kCode)
    lexer.reject(function.name + " is also a variable");
  else if (function.body)
    *function_at(entry->second.address) = std::move(function);
}

std::pair<std::string_view, Symbol> Module::define_variable(Lexer& lexer, Space space) {
  const Declaration variable = lexer.declaration();
  Symbol symbol{space, 0, variable.size};
  if (space == Space::kShared) {
    if (variable.size > kMaxSharedBytes) lexer.reject("a shared variable is too large");
    if (variable.size)
      shared_.push_back({std::string(variable.name), shared_address(shared_.size(), variable.alignment),
                         uint32_t(variable.size)});
    symbol.address = (variable.size ? shared_.back() : shared_.front()).address;
  } else {
    const auto kind = space == Space::kConst ? Allocation::Kind::kConstant : Allocation::Kind::kDevice;
    symbol.address = Memory::instance().allocate(device_, variable.size, kind);
    if (!symbol.address) lexer.reject("out of device memory");
    allocations_.push_back(symbol.address);
    std::byte* data = Memory::instance().find(symbol.address, variable.size)->data;
    std::memset(data, 0, variable.size);
    if (lexer.take("=")) read_initializer(lexer, variable, data);
  }
  lexer.expect(";");
  return {variable.name, symbol};
}

void Module::read_initializer(Lexer& lexer, const Declaration& variable, std::byte* data) {
  for (uint64_t offset = 0; lexer.peek() != ";";) {
    if (lexer.take("{") || lexer.take("}") || lexer.take(",")) continue;
    if (offset >= variable.size) lexer.reject("too many initial values");
    const uint64_t value = read_value(lexer, variable.type);
    std::memcpy(data + offset, &value, variable.type.bytes);
    offset += variable.type.bytes;
  }
}

// A number, `name`, `generic(name)`, either with an offset, or one byte of these: `0xFF00(name)`.
uint64_t Module::read_value(Lexer& lexer, Type type) {
  if (lexer.at_number()) {
    const Number number = lexer.number();
    if (!lexer.take("(")) return number.bits_as(type);
    const uint64_t whole = read_value(lexer, type);
    lexer.expect(")");
    return (whole & number.bits) >> std::countr_zero(number.bits);
  }
  const bool generic = lexer.take("generic") && lexer.take("(");
  const Symbol* target = symbol(lexer.peek());
  if (!target) lexer.reject("unknown name");
  lexer.next();
  if (generic) lexer.expect(")");
  const uint64_t offset = lexer.take("+") || lexer.peek() == "-" ? lexer.number().bits : 0;
  return (target->address | (generic ? window(target->space) : 0)) + offset;
}

const Symbol* Module::symbol(std::string_view name) const {
  const auto found = symbols_.find(name);
  return found == symbols_.end() ? nullptr : &found->second;
}

Function* Module::function_at(uint64_t address) {
  const uint64_t index = address - window(Space::kCode);
  return index < functions_.size() ? &functions_[index] : nullptr;
}

const SharedVariable* Module::shared_near(uint32_t address) const {
  const size_t index = size_t{address >> kSharedRangeShift} - 1;
  return index < shared_.size() ? &shared_[index] : nullptr;
}

std::string Module::text_of_line(int line) const {
  size_t start = 0;
  while (--line > 0) start = text_.find('\n', start) + 1;
  std::string result;
  for (char c : text_.substr(start, text_.find_first_of(";\n", start) - start))
    if (c > ' ')
      result += c;
    else if (!result.empty() && result.back() != ' ')
      result += ' ';
  return result;
}

}  // namespace gpusim
