#include "ptx/lexer.hpp"

#include <algorithm>
#include <bit>
#include <cctype>
#include <cstdlib>
#include <map>

#include "driver/support.hpp"

namespace gpusim {
namespace {

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool in_word(char c) {
  return std::isalnum(static_cast<unsigned char>(c)) || c == '_' || c == '$' || c == '.';
}
bool is_decimal(std::string_view word) { return word.find_first_not_of("0123456789.eE+-") == word.npos; }

}  // namespace

std::optional<Type> Type::named(std::string_view name) {
  static const auto& types = *new std::map<std::string_view, Type>{
      {"b8", {kBits, 1}},     {"b16", {kBits, 2}},     {"b32", {kBits, 4}},      {"b64", {kBits, 8}},
      {"u8", {kUnsigned, 1}}, {"u16", {kUnsigned, 2}}, {"u32", {kUnsigned, 4}},  {"u64", {kUnsigned, 8}},
      {"s8", {kSigned, 1}},   {"s16", {kSigned, 2}},   {"s32", {kSigned, 4}},    {"s64", {kSigned, 8}},
      {"f32", {kFloat, 4}},   {"f64", {kFloat, 8}},    {"f16", {kHalf, 2}},      {"f16x2", {kHalf, 4}},
      {"tf32", {kTf32, 4}},   {"bf16", {kBfloat, 2}},  {"bf16x2", {kBfloat, 4}}, {"pred", {kPredicate, 0}}};
  const auto found = types.find(name);
  return found == types.end() ? std::nullopt : std::optional(found->second);
}

uint64_t Number::bits_as(Type type) const {
  if (type.kind != Type::kFloat || kind == (type.bytes == 4 ? kFloat : kDouble)) return bits;
  const double value = kind == kInteger ? double(int64_t(bits))
                       : kind == kFloat ? std::bit_cast<float>(uint32_t(bits))
                                        : std::bit_cast<double>(bits);
  return type.bytes == 4 ? std::bit_cast<uint32_t>(float(value)) : std::bit_cast<uint64_t>(value);
}

Lexer::Lexer(std::string_view text, size_t offset, int line) : text_(text), at_(offset), line_(line) {
  next();
}

void Lexer::skip_blanks() {
  while (at_ < text_.size()) {
    const std::string_view rest = text_.substr(at_);
    size_t length = 1;
    if (rest.starts_with("//"))
      length = std::min(rest.find('\n'), rest.size());
    else if (rest.starts_with("/*"))
      length = std::min(rest.find("*/"), rest.size() - 2) + 2;
    else if (rest[0] > ' ')
      return;
    line_ += std::count(rest.begin(), rest.begin() + length, '\n');
    at_ += length;
  }
}

std::string_view Lexer::next() {
  const std::string_view previous = token_;
  skip_blanks();
  const std::string_view rest = text_.substr(at_);
  size_t length = !rest.empty();
  if (rest.starts_with('"')) {
    length = std::min(rest.find('"', 1), rest.size() - 1) + 1;
  } else if (length && (in_word(rest[0]) || rest[0] == '%')) {
    while (length < rest.size()) {
      const bool after_exponent = is_digit(rest[0]) && (rest[length - 1] | 32) == 'e';
      if (rest.substr(length).starts_with("::"))
        length += 2;
      else if (in_word(rest[length]) || (after_exponent && is_decimal(rest.substr(0, length + 1))))
        ++length;
      else
        break;
    }
  }
  token_ = rest.substr(0, length);
  at_ += length;
  return previous;
}

bool Lexer::take(std::string_view token) {
  if (token_ != token) return false;
  next();
  return true;
}

void Lexer::expect(std::string_view token) {
  if (!take(token)) reject("expected `" + std::string(token) + "`");
}

void Lexer::skip_line() {
  for (const int line = line_; line_ == line && !token_.empty();) next();
}

void Lexer::skip_past(std::string_view token) {
  while (!token_.empty() && token_ != token) next();
  expect(token);
}

void Lexer::skip_braces() {
  skip_past("{");
  for (int depth = 1; depth > 0; next()) {
    if (token_.empty()) reject("expected `}`");
    depth += (token_ == "{") - (token_ == "}");
  }
}

bool Lexer::at_number() const { return !token_.empty() && (is_digit(token_[0]) || token_ == "-"); }

Number Lexer::number() {
  const bool negative = take("-");
  if (!at_number()) reject("expected a number");
  const std::string word(next());
  const char prefix = word[0] == '0' ? word[1] | 32 : 0;
  Number result;
  if (prefix == 'f' || prefix == 'd')
    result = {prefix == 'f' ? Number::kFloat : Number::kDouble, std::strtoull(word.c_str() + 2, nullptr, 16)};
  else if (prefix == 'b')
    result.bits = std::strtoull(word.c_str() + 2, nullptr, 2);
  else if (prefix != 'x' && word.find_first_of(".eE") != word.npos)
    result = {Number::kDouble, std::bit_cast<uint64_t>(std::strtod(word.c_str(), nullptr))};
  else
    result.bits = std::strtoull(word.c_str(), nullptr, 0);
  if (negative && result.kind == Number::kInteger)
    result.bits = -result.bits;
  else if (negative)
    result.bits ^= uint64_t{1} << (result.kind == Number::kFloat ? 31 : 63);
  return result;
}

Declaration Lexer::declaration() {
  Declaration result;
  uint64_t elements = 1;
  while (token_.starts_with('.')) {
    const std::string_view word = next().substr(1);
    if (const auto type = Type::named(word))
      result.type = *type;
    else if (word == "v2" || word == "v4")
      elements = word[1] - '0';
    // After the type, an alignment describes what a pointer points to.
    else if (word == "align")
      result.alignment = std::max<uint32_t>(result.alignment, number().bits * !result.type.bytes);
  }
  if (!result.type.bytes) reject("expected a type");
  result.size = elements * result.type.bytes;
  if (!result.alignment) result.alignment = result.size;
  result.name = next();
  for (; take("["); expect("]")) result.size *= at_number() ? number().bits : 0;
  return result;
}

void Lexer::reject(const std::string& why) const {
  fail(format("cannot read the PTX at line %d, before `%s`: %s", line_, std::string(token_).c_str(),
              why.c_str()));
}

}  // namespace gpusim
