// LBANN's command line. Only options.cpp includes this, since CLI11 is slow to compile.
#pragma once

#include <span>

#include "cli/shared_options.hpp"

namespace pragmanet::cli {

/// It has no command's name, and so is told from the experiment's by its options.
inline bool names_lbann_files(std::span<const char* const> arguments) {
  return arguments.front()[0] == '-' && std::ranges::any_of(arguments, [](std::string_view argument) {
           const std::string_view name = argument.substr(0, argument.find('='));
           return name == "--model" || name == "--reader" || argument.ends_with(".prototext");
         });
}

inline void declare_lbann(CLI::App& app, Options& options) {
  Command command(app, options);
  const auto path = [&](const std::string& name, const std::string& type, const std::string& help) {
    return command.path(name, options.lbann_paths[name], type, help);
  };
  app.name(app.get_name() + " --model=FILE");
  path("--model", "FILE", "The model's prototext")->required();
  path("--reader", "FILE", "The data reader's prototext")->required();
  command.number("--num_epochs", options.epochs, kEpochCount, "In place of the model's");
  command.number("--mini_batch_size", options.batch, kCount,
                 "In place of the model's; over all devices and ranks");
  path("--data_filedir", "DIR", "In place of both readers'");
  for (const char* role : {"train", "test"}) {
    const std::string help = fmt::format("In place of the {} reader's", role);
    path(fmt::format("--data_filedir_{}", role), "DIR", help);
    path(fmt::format("--data_filename_{}", role), "FILE", help);
    path(fmt::format("--label_filename_{}", role), "FILE", help);
  }
  command.number("--epochs", options.epochs, kEpochCount, "The same as --num_epochs");
  command.batch();
  command.batch_per_device();
  command.devices();
  command.training();
  command.number("--validation", options.validation, kBelowOne,
                 "In place of the reader's validation_percent");
  // The files say these.
  for (const char* name : {"--optimizer", "--label", "--feature", "--skip-bad-images"})
    app.remove_option(app.get_option(name));
  path("--optimizer", "FILE", "The optimizer's prototext")->required();
  app.get_option("--data")->group("");  // Hidden, and refused with advice.
}

}  // namespace pragmanet::cli
