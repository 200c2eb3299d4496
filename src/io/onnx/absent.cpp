// Linked in place of this folder where ONNX's schema wasn't found.
#include "core/error.hpp"
#include "io/onnx/onnx.hpp"

namespace pragmanet {
namespace {

Error absence(const Path& path) {
  return Error("{}: this program was built without ONNX; 'make setup' installs it", path.string());
}

}  // namespace

Model load_onnx(const Path& path, const ModelSettings&) { throw absence(path); }
void save_onnx(const Path& path, const TrainedModel&) { throw absence(path); }

}  // namespace pragmanet
