// All that a kernel of your own needs. docs/guides/own-kernel.md is the guide.
#pragma once

#include <map>
#include <memory>

#include "backend/backend.hpp"
#include "device/device.hpp"

namespace pragmanet {

/// Defining one of these at namespace scope adds a back end to the program. Whatever `plan` declines, by
/// returning null, goes to `tuned`. Its kernels compute in fp32, and are complete on return.
struct Variant {
  using Plan = std::unique_ptr<Kernel> (*)(const Device& device, std::span<const Operation> run,
                                           const Request& request);

  Variant(const char* name, Plan plan) noexcept;
};

/// The `loops` kernel of one operation, for a variant to derive from and replace only some passes.
class PlainKernel : public Kernel {
 public:
  PlainKernel(const Device& device, const Operation& operation, const Request& request);

  Needs needs() const override { return plain_->needs(); }
  void forward(const Call& call) override { plain_->forward(call); }
  void begin_backward(const Call& call) override { plain_->begin_backward(call); }
  void weight_gradient(const Call& call) override { plain_->weight_gradient(call); }
  void data_gradient(const Call& call) override { plain_->data_gradient(call); }

 private:
  std::shared_ptr<Backend> loops_;
  std::unique_ptr<Kernel> plain_;
};

/// Those defined in this program, by name. Throws if a name is unfit or taken.
std::map<std::string, Variant::Plan> variants();

std::shared_ptr<Backend> make_variant(const std::string& name, const Device& device);

}  // namespace pragmanet
