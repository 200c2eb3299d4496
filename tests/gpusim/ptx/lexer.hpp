// Splits PTX into words, numbers, strings and punctuation, and reads the syntax common to all scopes.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace gpusim {

struct Type {
  enum Kind : uint8_t { kBits, kUnsigned, kSigned, kFloat, kHalf, kBfloat, kTf32, kPredicate } kind = kBits;
  int bytes = 0;

  // From a name such as "u32". Pairs such as "f16x2" are kHalf or kBfloat with 4 bytes.
  static std::optional<Type> named(std::string_view name);
  bool is_integer() const { return kind <= kSigned; }
  bool operator==(const Type&) const = default;
};

struct Number {
  enum Kind : uint8_t { kInteger, kFloat, kDouble } kind = kInteger;
  uint64_t bits = 0;

  uint64_t bits_as(Type type) const;
};

// What follows a state space such as `.shared`: `.align 8 .b8 name[16]`.
struct Declaration {
  std::string_view name;
  Type type;
  uint32_t alignment = 0;
  uint64_t size = 0;
};

class Lexer {
 public:
  Lexer(std::string_view text, size_t offset, int line);

  // The next token, which is empty at the end of the text, and its position.
  std::string_view peek() const { return token_; }
  int line() const { return line_; }
  size_t offset() const { return token_.data() - text_.data(); }

  std::string_view next();
  bool take(std::string_view token);
  void expect(std::string_view token);
  void skip_line();
  void skip_past(std::string_view token);
  void skip_braces();

  bool at_number() const;
  Number number();
  Declaration declaration();

  [[noreturn]] void reject(const std::string& why) const;

 private:
  void skip_blanks();

  std::string_view text_, token_;
  size_t at_;
  int line_;
};

}  // namespace gpusim
