// One array in NumPy's format: a magic string, a header that is a Python dictionary, and the elements.
#pragma once

#include <vector>

#include "core/element.hpp"
#include "data/formats/input_file.hpp"

namespace pragmanet {

struct NpyHeader {
  /// Leaves the file at the first element. The header is checked against the file's size.
  explicit NpyHeader(InputFile& file);

  /// The narrowest that holds its values, or else float.
  Element element() const;

  double value(const char* bytes, Index i) const;

  bool holds_text() const { return kind == 'U' || kind == 'S'; }
  std::string text(const char* bytes, Index i) const;

  /// The elements of all axes but the first.
  Index row_size() const;

  std::vector<Index> extents;
  char kind = 'u';  ///< Or i, f or b; or U or S, for text.
  Index width = 1;  ///< Of an element, in bytes.
  bool big_endian = false;
  bool column_major = false;
  Index start = 0;
};

}  // namespace pragmanet
