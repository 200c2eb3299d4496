// A PTX file loaded on one device: its variables, and its functions, whose bodies are decoded later.
#pragma once

#include <deque>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "ptx/lexer.hpp"
#include "ptx/program.hpp"

namespace gpusim {

struct Symbol {
  Space space = Space::kGlobal;
  uint64_t address = 0;  // inside its space
  uint64_t size = 0;
};

// Each shared variable has a range of addresses to itself, so that no overrun lands in another.
constexpr int kSharedRangeShift = 19;

struct SharedVariable {
  std::string name;
  uint32_t address = 0;
  uint32_t size = 0;  // 0 for the dynamic block, whose size comes with the launch
};

class Module {
 public:
  Module(std::string ptx, int device);
  Module(const Module&) = delete;
  ~Module();

  int device() const { return device_; }
  std::string_view text() const { return text_; }
  std::string text_of_line(int line) const;

  // These return null if there is no such thing.
  const Symbol* symbol(std::string_view name) const;
  Function* function_at(uint64_t address);
  const SharedVariable* shared_near(uint32_t address) const;

  // Reads a declaration after its state space, up to the `;`, and gives the variable its memory.
  std::pair<std::string_view, Symbol> define_variable(Lexer& lexer, Space space);

 private:
  void read_function(Lexer& lexer, bool is_kernel);
  void read_initializer(Lexer& lexer, const Declaration& variable, std::byte* data);
  uint64_t read_value(Lexer& lexer, Type type);

  std::string text_;
  int device_;
  std::map<std::string_view, Symbol> symbols_;
  std::deque<Function> functions_;
  std::vector<SharedVariable> shared_;
  std::vector<uint64_t> allocations_;
};

}  // namespace gpusim
