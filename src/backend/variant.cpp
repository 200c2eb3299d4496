#include "backend/variant.hpp"

#include "backend/loops/backend.hpp"
#include "core/error.hpp"
#include "core/text.hpp"

namespace pragmanet {
namespace {

std::vector<std::pair<std::string, Variant::Plan>>& defined() {
  static std::vector<std::pair<std::string, Variant::Plan>> all;
  return all;
}

class VariantBackend final : public Backend {
 public:
  VariantBackend(std::string name, Variant::Plan plan, Device device)
      : name_(std::move(name)), plan_(plan), device_(std::move(device)) {}

  std::string name() const override { return name_; }

  std::unique_ptr<Kernel> plan(std::span<const Operation> run, const Request& request) override {
    return plan_(device_, run, request);
  }

 private:
  std::string name_;
  Variant::Plan plan_;
  Device device_;
};

}  // namespace

Variant::Variant(const char* name, Plan plan) noexcept { defined().emplace_back(name, plan); }

PlainKernel::PlainKernel(const Device& device, const Operation& operation, const Request& request)
    : loops_(loops::make_backend<float>(device)), plain_(loops_->plan({&operation, 1}, request)) {}

std::map<std::string, Variant::Plan> variants() {
  std::map<std::string, Variant::Plan> by_name;
  for (const auto& [name, plan] : defined()) {
    const bool ours = name == "loops" || name == "tuned" || name == "cudnn";
    if (ours || !is_plain_name(name) || !by_name.emplace(name, plan).second) {
      throw Error("a variant is named '{}'; give it a name of its own, of letters, digits and dashes", name);
    }
  }
  return by_name;
}

std::shared_ptr<Backend> make_variant(const std::string& name, const Device& device) {
  return std::make_shared<VariantBackend>(name, variants().at(name), device);
}

}  // namespace pragmanet
