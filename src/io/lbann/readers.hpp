#pragma once

#include "io/lbann/import.hpp"
#include "io/lbann/prototext/field.hpp"

namespace pragmanet::lbann {

struct Readers {
  NamedFiles files;
  double validation = 0;
  bool shuffle = false;
  bool raw_bytes = false;  ///< Pixels run up to 255, and not to 1.
};

/// With the arguments' paths in place of their own. The files must exist.
Readers read_readers(const Field& data_reader, Task task, const Arguments& arguments, Remarks& remarks);

}  // namespace pragmanet::lbann
