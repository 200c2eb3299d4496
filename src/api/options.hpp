// The library's options go through the command line's parser, so that the two cannot drift apart.
#pragma once

#include "cli/options.hpp"
#include "pragmanet/pragmanet.hpp"

namespace pragmanet::api {

// Each refuses what its call has no use for.
cli::Options options_for_model(const Options& given);
cli::Options options_for_weights(const Options& given);
cli::Options options_for_training_on_files(const Options& given);
cli::Options options_for_training_on_arrays(const Options& given);
cli::Options options_for_evaluating(const Options& given);

}  // namespace pragmanet::api
