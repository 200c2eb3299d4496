#include "core/error.hpp"
#include "io/lbann/import.hpp"

namespace pragmanet::lbann {

Run import_run(const Arguments&) {
  throw Error(
      "LBANN's files need protobuf, and this program was built without it; run 'make setup' and build again");
}

}  // namespace pragmanet::lbann
