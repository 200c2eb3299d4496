#pragma once

#include <yaml-cpp/yaml.h>

#include "io/lbann/objective.hpp"

namespace pragmanet::lbann {

// Each adds to `train`, a model file's recipe.
void add_optimizer(const Field& optimizer, YAML::Node& train);
void add_callbacks(const Field& model, YAML::Node& train, Remarks& remarks);

/// LBANN read a layer's `weight_initialization` only while its layers were `indexed`.
void add_initialisers(const Objective& objective, bool indexed, YAML::Node& train, Remarks& remarks);

/// The shortest digits that give the number back, which yaml-cpp's are not.
inline std::string digits_of(double number) { return fmt::format("{}", number); }

}  // namespace pragmanet::lbann
