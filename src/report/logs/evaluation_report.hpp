#pragma once

#include <string>
#include <vector>

#include "train/evaluation.hpp"

namespace pragmanet {

/// "loss 0.1234, accuracy 97.00%"
std::string summary_of(const Evaluation& evaluation);

void print_test(const Evaluation& evaluation);

Confusion confusion_of(const Evaluation& evaluation, const Samples& images, Index classes);

/// The matrix or, where that would be too wide, each class's commonest mistake.
void print_confusion(const Confusion& confusion, const std::vector<std::string>& class_names, bool of_pixels);

void print_tags(const std::vector<ClassCounts>& tags, const std::vector<std::string>& class_names);

}  // namespace pragmanet
