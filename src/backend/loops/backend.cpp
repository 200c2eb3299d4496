#include "backend/loops/backend.hpp"

#include "backend/batch_norm.hpp"
#include "backend/loops/layers.hpp"
#include "backend/lstm.hpp"

namespace pragmanet::loops {
namespace {

template <class T>
class LoopsUpdate final : public UpdateKernel {
 public:
  LoopsUpdate(int device, const UpdateRule& rule, std::vector<UpdateRange> ranges)
      : device_(device), rule_(rule), ranges_(std::move(ranges)) {}

  void update(const UpdateCall& call) override {
    for (const auto& [elements, decay] : ranges_) {
      loops::update(device_, rule_.method, UpdateFactors<T>::of(rule_, call, decay), elements,
                    static_cast<const T*>(call.gradients), static_cast<T*>(call.velocity),
                    static_cast<T*>(call.squares), static_cast<T*>(call.weights));
    }
  }

 private:
  int device_;
  UpdateRule rule_;
  std::vector<UpdateRange> ranges_;
};

template <class T>
class LoopsBackend final : public Backend {
 public:
  explicit LoopsBackend(Device device) : device_(std::move(device)) {}

  std::string name() const override { return "loops"; }

  std::unique_ptr<Kernel> plan(std::span<const Operation> run, const Request& request) override {
    return std::visit([&](const auto& op) { return plan_one(op, request); }, run.front());
  }

  std::unique_ptr<UpdateKernel> plan_update(const UpdateRule& rule,
                                            const std::vector<UpdateRange>& ranges) override {
    return std::make_unique<LoopsUpdate<T>>(device_.id, rule, ranges);
  }

 private:
  template <class Op>
  std::unique_ptr<Kernel> plan_one(const Op& op, const Request& request) {
    return std::make_unique<LoopsKernel<T, Op>>(device_, op, request);
  }
  std::unique_ptr<Kernel> plan_one(const BatchNorm& op, const Request& request) {
    return std::make_unique<BatchNormKernel<T>>(device_.id, op, request, NormSweeps<T>::plain(device_.id));
  }
  std::unique_ptr<Kernel> plan_one(const Lstm& op, const Request& request) {
    return LstmKernel<T>::plan(*this, device_.id, op, request);
  }

  Device device_;
};

}  // namespace

template <class T>
std::shared_ptr<Backend> make_backend(const Device& device) {
  return std::make_shared<LoopsBackend<T>>(device);
}

FOR_FLOAT_AND_DOUBLE(make_backend);

}  // namespace pragmanet::loops
