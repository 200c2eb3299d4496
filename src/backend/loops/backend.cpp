#include "backend/loops/backend.hpp"

namespace pragmanet::loops {
namespace {

template <class T>
class LoopsBackend final : public Backend {
 public:
  explicit LoopsBackend(Device device) : device_(std::move(device)) {}

  std::string name() const override { return "loops"; }
  Arithmetic arithmetic() const override { return {.scalar = kScalarOf<T>}; }
  bool can_queue() const override { return true; }

  std::unique_ptr<Kernel> plan(std::span<const Operation> run, const Request& request) override {
    return plan_operation<T>(device_, run.front(), request);
  }

  UpdateKernel plan_update(const UpdateRule& rule, const std::vector<UpdateRange>& ranges) override {
    return [=, device = device_.id](const UpdateCall& call) {
      for (const auto& [elements, decay] : ranges) {
        update(device, rule.method, UpdateFactors<T>::of(rule, call, decay), elements,
               static_cast<const T*>(call.gradients), static_cast<T*>(call.velocity),
               static_cast<T*>(call.squares), static_cast<T*>(call.weights));
      }
    };
  }

  StepKernel<GatherCall> plan_gather() override { return std::bind_front(gather, device_.id); }
  StepKernel<LossCall> plan_loss() override { return std::bind_front(sum_losses, device_.id); }
  StepKernel<ReduceCall> plan_reduce() override { return std::bind_front(sum_parts, device_.id); }

 private:
  Device device_;
};

}  // namespace

template <class T>
std::shared_ptr<Backend> make_backend(const Device& device) {
  return std::make_shared<LoopsBackend<T>>(device);
}

template decltype(make_backend<float>) make_backend<float>;
template decltype(make_backend<double>) make_backend<double>;

}  // namespace pragmanet::loops
