// The library's options have the command line's names, without the dashes.
#pragma once

#include "core/error.hpp"
#include "pragmanet/pragmanet.hpp"
#include "run/settings.hpp"

namespace pragmanet::api {

// What each call takes.
inline constexpr const char* kOfNet =
    "set scale mean deviation on devices backend precision fuse timers deterministic";
inline constexpr const char* kOfRecipe =
    "epochs batch lr momentum decay optimizer schedule seed freeze validation target no-shuffle no-augment "
    "flip pad zoom jitter mixup average class-weights statistics";
inline constexpr const char* kOfSteps =
    "lr momentum decay optimizer seed freeze no-augment flip pad zoom jitter mixup class-weights";
inline constexpr const char* kOfFiles = "label feature label-offset transpose stream skip-bad-images";

/// Lays the options over `settings`. It refuses any but the `names`, which have spaces between them.
run::Settings with_options(run::Settings settings, const Options& given, const std::string& names,
                           const char* call);

/// With "--lr" as "'lr'", and so on.
std::string in_own_words(std::string message);

/// Calls `work`, whose errors then name options as the library does.
template <class Work>
auto in_own_words(const Work& work) -> decltype(work()) {
  try {
    return work();
  } catch (const Error& error) {
    throw Error("{}", in_own_words(std::string(error.what())));
  }
}

}  // namespace pragmanet::api
