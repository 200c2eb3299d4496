#include "io/model_file.hpp"

namespace pragmanet {

const std::map<std::string, std::string>& built_in_models() {
  static const std::map<std::string, std::string> models{
#include "built_in_models.inc"
  };
  return models;
}

}  // namespace pragmanet
