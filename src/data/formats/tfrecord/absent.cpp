#include "core/error.hpp"
#include "data/discovery/packed.hpp"

namespace pragmanet {

Split read_tfrecords(const std::vector<Path>& files, const DataRequest&) {
  throw Error(
      "{} is a TFRecord, and this program was built without ISA-L or protobuf; run 'make setup' and build "
      "again",
      files.front().string());
}

}  // namespace pragmanet
