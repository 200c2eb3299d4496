#include "backend/registry.hpp"

#include <array>

#include "backend/loops/backend.hpp"
#include "backend/tuned/cpu/backend.hpp"
#include "core/error.hpp"
#include "core/text.hpp"

namespace pragmanet {
namespace {

std::shared_ptr<Backend> make_tuned(const Device& device) {
  return device.is_host() ? cpu::make_backend(cpu::chosen_tiles()) : nullptr;
}

struct Entry {
  const char* name;
  std::shared_ptr<Backend> (*make)(const Device&);
};

constexpr std::array kBackends{
    Entry{"loops", loops::make_backend<float>},
    Entry{"tuned", make_tuned},
};

}  // namespace

std::vector<std::string> backend_names() {
  std::vector<std::string> names;
  names.reserve(kBackends.size());
  for (const Entry& entry : kBackends) names.emplace_back(entry.name);
  return names;
}

std::shared_ptr<Backend> make_backend(const std::string& name, const Device& device) {
  for (const Entry& entry : kBackends) {
    if (name == entry.name) return entry.make(device);
  }
  throw UsageError("this program has no back end '{}'; it has {}", name, listed(backend_names()));
}

std::vector<std::shared_ptr<Backend>> make_every_form(const std::string& name, const Device& device) {
  std::vector<std::shared_ptr<Backend>> forms;
  if (name == "tuned" && device.is_host()) {
    for (const cpu::Tiles* tiles : cpu::runnable_tiles()) forms.push_back(cpu::make_backend(*tiles));
  } else if (auto backend = make_backend(name, device)) {
    forms.push_back(std::move(backend));
  }
  return forms;
}

}  // namespace pragmanet
