#include "report/build.hpp"

namespace pragmanet::build {

#include "build.inc"

}  // namespace pragmanet::build
