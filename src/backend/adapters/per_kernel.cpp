#include "backend/adapters/adapters.hpp"

#include <algorithm>
#include <optional>

#include "device/memory.hpp"

namespace pragmanet {
namespace {

/// A `target data` region: the device's copies of some arrays of the host.
class Region {
 public:
  Region(Backend& backend, const Device& device) : backend_(backend), device_(device) {}

  /// Null for an array that doesn't exist.
  void* map(const void* home, Index bytes, bool copy_in) {
    if (!home) return nullptr;
    void* copy = scratch(bytes);
    if (copy_in) copy_bytes(device_, copy, host_device(), home, bytes);
    return copy;
  }

  std::byte* scratch(Index bytes) { return buffers_.emplace_back(device_, bytes).data(); }

  void copy_out(void* home, const void* copy, Index bytes) {
    backend_.wait();
    if (home && copy) copy_bytes(host_device(), home, device_, copy, bytes);
  }

 private:
  Backend& backend_;
  const Device& device_;
  std::vector<Buffer> buffers_;
};

/// The bytes of a list of operands: so many for each sample, or in all.
struct Sizes {
  std::vector<Index> bytes;
  bool per_sample;

  Index of(std::size_t operand, const Call& call) const {
    return bytes[operand] * (per_sample ? call.samples : 1);
  }
};

Sizes sizes_of(const std::vector<TensorSpec>& tensors, Scalar scalar) {
  Sizes sizes{{}, true};
  for (const TensorSpec& tensor : tensors) sizes.bytes.push_back(bytes_of(scalar, tensor.shape.size()));
  return sizes;
}

class MappedKernel final : public Kernel {
 public:
  MappedKernel(std::unique_ptr<Kernel> kernel, std::span<const Operation> run, const Request& request,
               Backend& backend, const Device& device)
      : kernel_(std::move(kernel)),
        needs_(kernel_->needs()),
        request_(request),
        backend_(backend),
        device_(device),
        inputs_{&Call::inputs, sizes_of(inputs_of(run.first(needs_.operations)), request.scalar)},
        outputs_{&Call::outputs, sizes_of(outputs_of(run[needs_.operations - 1]), request.scalar)},
        parameters_{&Call::parameters, {{}, false}},
        is_loss_(is_loss(run[needs_.operations - 1])) {
    for (const Operation& operation : run.first(needs_.operations)) {
      for (const ParameterSpec& spec : parameters_of(operation))
        parameters_.sizes.bytes.push_back(bytes_of(widened(request.scalar), spec.size()));
    }
  }

  Needs needs() const override {
    Needs needs = needs_;
    needs.workspace_bytes = 0;
    return needs;
  }

  Effort effort() const override { return kernel_->effort(); }

  void forward(const Call& call) override {
    open(call, false);
    map(call, inputs_, kValue, true);
    map(call, outputs_, kValue, false);
    map(call, parameters_, kValue, true);
    if (is_loss_) map(call, inputs_, kGradient, true);
    kernel_->forward(mapped_);
    copy_out(call, outputs_, kValue);
    if (is_loss_) copy_out(call, inputs_, kGradient);
    if (request_.backward()) region_.value().copy_out(call.state, mapped_.state, needs_.state_bytes);
    region_.reset();
  }

  void begin_backward(const Call& call) override {
    open(call, true);
    if (needs_.backward_reads_inputs) map(call, inputs_, kValue, true);
    if (needs_.backward_reads_outputs) map(call, outputs_, kValue, true);
    map(call, outputs_, kGradient, true);
    map(call, parameters_, kValue, true);
    map(call, parameters_, kGradient, !call.first_slice);
    map(call, inputs_, kGradient, is_loss_ || adds_);
    kernel_->begin_backward(mapped_);
  }

  void weight_gradient(const Call& call) override {
    kernel_->weight_gradient(mapped_);
    copy_out(call, parameters_, kGradient);
    if (!request_.data_gradient()) region_.reset();
  }

  void data_gradient(const Call& call) override {
    kernel_->data_gradient(mapped_);
    copy_out(call, inputs_, kGradient);
    region_.reset();
  }

 private:
  struct List {
    std::vector<Operand> Call::* operands;
    Sizes sizes;
  };

  using Part = void* Operand::*;
  static constexpr Part kValue = &Operand::value, kGradient = &Operand::gradient;

  void open(const Call& call, bool with_state) {
    Region& region = region_.emplace(backend_, device_);
    mapped_ = call;
    mapped_.same_weights = false;
    for (const List* list : {&inputs_, &outputs_, &parameters_})
      std::ranges::fill(mapped_.*list->operands, Operand{});
    mapped_.state = static_cast<std::byte*>(region.map(call.state, needs_.state_bytes, with_state));
    mapped_.workspace = region.scratch(needs_.workspace_bytes);
  }

  void map(const Call& call, const List& list, Part part, bool copy_in) {
    for (std::size_t i = 0; i < list.sizes.bytes.size(); ++i) {
      const std::vector<Operand>& homes = call.*list.operands;
      std::vector<Operand>& copies = mapped_.*list.operands;
      const auto first =
          static_cast<std::size_t>(std::ranges::find(homes, homes[i].*part, part) - homes.begin());
      copies[i].*part = first < i ? copies[first].*part
                                  : region_.value().map(homes[i].*part, list.sizes.of(i, call), copy_in);
    }
  }

  void copy_out(const Call& call, const List& list, Part part) {
    for (std::size_t i = 0; i < list.sizes.bytes.size(); ++i) {
      region_.value().copy_out((call.*list.operands)[i].*part, (mapped_.*list.operands)[i].*part,
                               list.sizes.of(i, call));
    }
  }

  std::unique_ptr<Kernel> kernel_;
  Needs needs_;
  Request request_;
  Backend& backend_;
  const Device& device_;
  List inputs_, outputs_, parameters_;
  bool is_loss_;
  bool adds_ =
      request_.input_gradient == Write::add || std::ranges::count(request_.other_gradients, Write::add) > 0;
  std::optional<Region> region_;
  Call mapped_;
};

/// A kernel for each range, each planned as if its range began the buffers.
/// `kernel` was planned for these elements alone.
void update_mapped(const UpdateKernel& kernel, Range elements, const UpdateCall& call, Region region) {
  const Index bytes = bytes_of<float>(elements.size());
  const auto part = [&](auto* buffer) { return buffer ? buffer + elements.begin : nullptr; };
  float* const weights = part(static_cast<float*>(call.weights));
  float* const velocity = part(static_cast<float*>(call.velocity));
  float* const squares = part(static_cast<float*>(call.squares));
  const UpdateCall mapped{region.map(weights, bytes, true),
                          region.map(part(static_cast<const float*>(call.gradients)), bytes, true),
                          region.map(velocity, bytes, true),
                          region.map(squares, bytes, true),
                          call.rate,
                          call.count};
  kernel(mapped);
  region.copy_out(weights, mapped.weights, bytes);
  region.copy_out(velocity, mapped.velocity, bytes);
  region.copy_out(squares, mapped.squares, bytes);
}

class MappedBackend final : public Backend {
 public:
  MappedBackend(std::shared_ptr<Backend> backend, Device device)
      : backend_(std::move(backend)), device_(std::move(device)) {}

  std::string name() const override { return backend_->name(); }
  std::string description() const override { return backend_->description() + " mapped per kernel"; }
  Arithmetic arithmetic() const override { return backend_->arithmetic(); }

  std::unique_ptr<Kernel> plan(std::span<const Operation> run, const Request& request) override {
    std::unique_ptr<Kernel> kernel = backend_->plan(run, request);
    return kernel ? std::make_unique<MappedKernel>(std::move(kernel), run, request, *backend_, device_)
                  : nullptr;
  }

  UpdateKernel plan_update(const UpdateRule& rule, const std::vector<UpdateRange>& ranges) override {
    std::vector<UpdateKernel> kernels;
    for (const UpdateRange& range : ranges) {
      kernels.push_back(backend_->plan_update(rule, {{{0, range.elements.size()}, range.decay}}));
      if (!kernels.back()) return nullptr;
    }
    return [=, this](const UpdateCall& call) {
      for (std::size_t i = 0; i < kernels.size(); ++i)
        update_mapped(kernels[i], ranges[i].elements, call, Region(*backend_, device_));
    };
  }

 private:
  std::shared_ptr<Backend> backend_;
  Device device_;
};

}  // namespace

std::shared_ptr<Backend> map_per_kernel(std::shared_ptr<Backend> backend, const Device& device) {
  return std::make_shared<MappedBackend>(std::move(backend), device);
}

}  // namespace pragmanet
