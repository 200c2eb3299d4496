#include "core/error.hpp"
#include "data/discovery/packed.hpp"
#include "data/formats/table/rows.hpp"

namespace pragmanet {
namespace {

[[noreturn]] void refuse(const Path& table) {
  throw Error(
      "{} is a table or a list, and this program was built without libcsv; run 'make setup' and build again",
      table.string());
}

}  // namespace

bool RowReader::next(Row&) { refuse(file_.path()); }

Index table_inputs(const Path& path, const TableLayout&) { refuse(path); }

Split read_table(const std::vector<Path>& files, const DataRequest&) { refuse(files.front()); }

}  // namespace pragmanet
