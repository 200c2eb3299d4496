#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "backend/kernel.hpp"
#include "backend/operation.hpp"
#include "backend/precision.hpp"
#include "backend/update.hpp"

namespace pragmanet {

struct BackendOptions {
  Precision precision = Precision::fp32;
  bool deterministic = false;   ///< Runs must repeat bit for bit, even if that is slower. Ours always do.
  bool map_per_kernel = false;  ///< Tensors live on the host, and are copied round each kernel.
};

/// What may be expected of a back end's results.
struct Arithmetic {
  Precision precision = Precision::fp32;
  /// False if a convolution may use Winograd's or Fourier's transform, which round even small integers and
  /// spread a NaN, and if pooling may give a tie to any element.
  bool exact = true;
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
  /// operation is the only reader of the one before. Planning is cheap: large memory goes in `Needs`.
  virtual std::unique_ptr<Kernel> plan(std::span<const Operation> run, const Request& request) = 0;

  /// Null to decline.
  virtual std::unique_ptr<UpdateKernel> plan_update(const UpdateRule&, const std::vector<UpdateRange>&) {
    return nullptr;
  }

  /// Returns when all queued work is complete. It is called before a timer is read, and before anybody
  /// else touches the tensors.
  virtual void wait() {}
};

}  // namespace pragmanet
