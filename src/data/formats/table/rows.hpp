// The rows of a CSV or TSV file, through libcsv.
#pragma once

#include <string>
#include <vector>

#include "core/error.hpp"
#include "data/formats/input_file.hpp"

namespace pragmanet {

struct Row {
  std::vector<std::string> cells;
  Index line = 0;      ///< Where it starts, counted from 1 where the reading began,
  Index position = 0;  ///< and in bytes.
};

/// Another separator might read the file without this fault.
class UnclosedQuote : public Error {
 public:
  using Error::Error;
};

class RowReader {
 public:
  /// A space as the separator stands for any run of them.
  RowReader(InputFile& file, char separator) : file_(file), separator_(separator) {}

  /// Passes over rows that have nothing in any cell. False at the end of the file.
  bool next(Row& row);

 private:
  InputFile& file_;
  [[maybe_unused]] char separator_;  // Not without libcsv.
  [[maybe_unused]] Index line_ = 0;
};

}  // namespace pragmanet
