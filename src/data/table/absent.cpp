#include "core/error.hpp"
#include "data/packed.hpp"

namespace pragmanet {

Split read_table(const std::vector<Path>& files, const DataRequest&) {
  throw Error("{} is a table, and this program was built without libcsv; run 'make setup' and build again",
              files.front().string());
}

}  // namespace pragmanet
