#include "report/provenance.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <map>
#include <nlohmann/json.hpp>

#include "core/text.hpp"
#include "device/host/host.hpp"
#include "device/nvidia/driver.hpp"
#include "device/runtime.hpp"
#include "report/build.hpp"

namespace pragmanet {
namespace {

std::map<std::string, std::string> steering_variables() {
  constexpr std::array kPrefixes{"OMP_",    "KMP_",        "GOMP_", "LIBOMP", "CUDA_",     "CUDNN_",
                                 "CUBLAS_", "NVIDIA_TF32", "NCCL_", "ROCR_",  "PRAGMANET_"};
  std::map<std::string, std::string> variables;
  for (char** entry = environ; *entry; ++entry) {
    const std::string text = *entry;
    const std::size_t equals = text.find('=');
    if (std::ranges::any_of(kPrefixes, [&](const char* prefix) { return text.starts_with(prefix); }))
      variables[text.substr(0, equals)] = text.substr(equals + 1);
  }
  return variables;
}

std::string flags() {
  const std::string offload = runtime::offload_flags();
  return build::kFlags + (offload.empty() ? "" : " " + offload);
}

std::string hardware(bool with_gpu) {
  const std::string driver = with_gpu ? nvidia::driver_version() : "";
  return fmt::format("{}, {}, {}, {}{}", processor_name(), counted(socket_count(), "socket"),
                     counted(usable_processors(), "usable processor"), byte_size(installed_memory_bytes()),
                     driver.empty() ? "" : ", driver for CUDA " + driver);
}

}  // namespace

nlohmann::ordered_json provenance(bool with_gpu) {
  return {{"commit", build::kCommit},
          {"compiler", build::kCompiler},
          {"flags", flags()},
          {"hardware", hardware(with_gpu)},
          {"environment", steering_variables()}};
}

void print_provenance(bool with_gpu) {
  std::string variables;
  for (const auto& [name, value] : steering_variables()) variables += fmt::format(" {}={}", name, value);
  fmt::print("commit:     {}\ncompiler:   {}\nflags:      {}\nhardware:   {}\nvariables: {}\n",
             build::kCommit, build::kCompiler, flags(), hardware(with_gpu),
             variables.empty() ? " none set" : printable(variables));
}

}  // namespace pragmanet
