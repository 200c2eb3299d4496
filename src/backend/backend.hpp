#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "backend/precision.hpp"
#include "backend/step.hpp"
#include "backend/tuning.hpp"
#include "backend/update.hpp"
#include "ops/operation.hpp"

namespace pragmanet {

struct BackendOptions {
  Precision precision = Precision::fp32;
  bool deterministic = false;      ///< Runs must repeat bit for bit, even if that is slower. Ours always do.
  bool map_per_kernel = false;     ///< Tensors live on the host, and are copied round each kernel.
  std::shared_ptr<Tuning> tuning;  ///< Without it, a rule makes every choice.
};

/// What may be expected of a back end's results.
struct Arithmetic {
  Precision precision = Precision::fp32;
  /// False if a convolution may use Winograd's or Fourier's transform, which round even small integers and
  /// spread a NaN, if a fused ReLU may lose one, and if pooling may give a tie to any element.
  bool exact = true;
  Scalar scalar = Scalar::float32;  ///< Of its sums and parameters.

  /// Whether it may be asked to plan for such tensors.
  bool stores(Scalar wanted) const {
    return wanted == scalar || (wanted == Scalar::bfloat16 && precision == Precision::bf16);
  }
};

/// A source of kernels for one device. It must outlive them.
class Backend {
 public:
  virtual ~Backend() = default;

  /// As `--backend` and the timers know it.
  virtual std::string name() const = 0;

  /// The name with whatever was chosen at run time: "tuned (avx2)".
  virtual std::string description() const { return name(); }

  virtual Arithmetic arithmetic() const { return {}; }

  /// A kernel for the first one or more operations of `run`, or null to decline. In a run, each
  /// operation is the only reader of the one before, and a join after the first adds one more tensor to it.
  /// Planning is cheap: large memory goes in `Needs`.
  virtual std::unique_ptr<Kernel> plan(std::span<const Operation> run, const Request& request) = 0;

  /// Null to decline.
  virtual UpdateKernel plan_update(const UpdateRule&, const std::vector<UpdateRange>&) { return nullptr; }

  // Likewise.
  virtual StepKernel<GatherCall> plan_gather() { return nullptr; }
  virtual StepKernel<LossCall> plan_loss() { return nullptr; }
  virtual StepKernel<ReduceCall> plan_reduce() { return nullptr; }

  /// Returns when all queued work is complete. It is called before a timer is read, and before anybody
  /// else touches the tensors.
  virtual void wait() {}

  /// Whether, while a Queue is open, all its work on the device goes there. Nobody then calls `wait`.
  virtual bool can_queue() const { return false; }

 protected:
  /// From this back end's dense kernels, or null if it declines one. Without `cells`, those are plain.
  std::unique_ptr<Kernel> plan_lstm(
      const Device& device, const Lstm& op, const Request& request,
      std::function<void(const loops::LstmStep<float>&, bool forward)> cells = {});

  /// Likewise from its convolution.
  std::unique_ptr<Kernel> plan_transposed(int device, const TransposedConv& op, const Request& request);
};

}  // namespace pragmanet
