// Library code throws; only `main` prints an error and sets the exit status.
#pragma once

#include <fmt/format.h>

#include <stdexcept>
#include <utility>

namespace pragmanet {

/// One line that says where, what was found and what would work. Exit status 1.
class Error : public std::runtime_error {
 public:
  template <class... Args>
  explicit Error(fmt::format_string<Args...> format, Args&&... args)
      : std::runtime_error(fmt::format(format, std::forward<Args>(args)...)) {}
};

/// A command line that is wrong whatever the files and the machine hold. Exit status 2.
class UsageError : public Error {
 public:
  using Error::Error;
};

}  // namespace pragmanet
