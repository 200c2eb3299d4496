// One file each. A command prints its result, or throws.
#pragma once

#include "cli/options.hpp"

namespace pragmanet::cli {

void run_experiment(const Options& options);
void run_train(const Options& options);
void run_lbann(const Options& options);
void run_eval(const Options& options);
void run_predict(const Options& options);
void run_bench(const Options& options);
void run_check(const Options& options);
void run_info(const Options& options);
void run_export(const Options& options);

}  // namespace pragmanet::cli
