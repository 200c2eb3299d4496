#include "backend/registry.hpp"

#include "backend/cudnn/backend.hpp"
#include "backend/loops/backend.hpp"
#include "backend/tuned/cpu/backend.hpp"
#include "backend/tuned/gpu/backend.hpp"
#include "backend/tuned/gpu/launches.hpp"
#include "backend/variant.hpp"
#include "core/error.hpp"
#include "core/text.hpp"

namespace pragmanet {
namespace {

std::shared_ptr<Backend> make_loops(const Device& device, const BackendOptions&) {
  return loops::make_backend<float>(device);
}

std::shared_ptr<Backend> make_tuned(const Device& device, const BackendOptions& options) {
  if (!device.is_host()) return gpu::make_backend(device, options);
  const auto units =
      options.precision == Precision::bf16 ? cpu::bf16_units() : std::vector<const cpu::Bf16Unit*>{};
  return cpu::make_backend(cpu::chosen_tiles(), units.empty() ? nullptr : units.front());
}

struct Entry {
  const char* name;
  std::shared_ptr<Backend> (*make)(const Device&, const BackendOptions&);
};

std::vector<Entry> entries() {
  std::vector<Entry> all{{"loops", make_loops}, {"tuned", make_tuned}};
  if (cudnn::is_linked()) all.push_back({"cudnn", cudnn::make_backend});
  return all;
}

}  // namespace

std::vector<std::string> backend_names() {
  std::vector<std::string> names;
  for (const Entry& entry : entries()) names.emplace_back(entry.name);
  for (const auto& variant : variants()) names.push_back(variant.first);
  return names;
}

std::string default_backend() { return cudnn::is_linked() ? "cudnn" : "tuned"; }

std::shared_ptr<Backend> make_backend(const std::string& name, const Device& device,
                                      const BackendOptions& options) {
  for (const Entry& entry : entries()) {
    if (name == entry.name) return entry.make(device, options);
  }
  if (variants().contains(name)) return make_variant(name, device);
  throw UsageError("this program has no back end '{}'; it has {}", name, listed(backend_names()));
}

std::vector<std::shared_ptr<Backend>> make_every_form(const std::string& name, const Device& device,
                                                      Precision precision) {
  std::vector<std::shared_ptr<Backend>> forms;
  if (name == "tuned" && device.is_host()) {
    for (const cpu::Tiles* tiles : cpu::runnable_tiles()) forms.push_back(cpu::make_backend(*tiles));
    for (const cpu::Bf16Unit* unit : cpu::bf16_units())
      forms.push_back(cpu::make_backend(cpu::chosen_tiles(), unit));
  } else {
    forms.push_back(make_backend(name, device, {precision}));
  }
  if (name == "tuned" && !device.is_host()) {
    for (int shape = 0; shape < std::ssize(gpu::kTileShapes); ++shape)
      forms.push_back(gpu::make_backend(device, {precision}, shape));
  }
  if (name == "cudnn") forms.push_back(make_backend(name, device, {precision, true}));
  std::erase_if(forms, [&](const auto& form) { return !form || form->arithmetic().precision != precision; });
  return forms;
}

}  // namespace pragmanet
