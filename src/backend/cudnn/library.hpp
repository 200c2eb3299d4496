// The libraries' handles and descriptors, owned, with every status checked.
#pragma once

#include <cublas_v2.h>
#include <cuda_runtime_api.h>
#include <cudnn.h>

#include <array>
#include <bit>
#include <map>
#include <memory>
#include <vector>

#include "backend/loops/backend.hpp"
#include "core/shape.hpp"
#include "device/memory.hpp"
#include "device/queue.hpp"

/// Throws, with the function's name, unless it succeeds.
#define CHECKED(function, ...) ::pragmanet::cudnn::require_success(function(__VA_ARGS__), #function)

/// Likewise for a call that puts work on the stream, which an open queue may make later, or replay. So
/// whatever an argument points to on the host must never change.
#define QUEUED(function, ...) ::pragmanet::cudnn::enqueue(#function, function, __VA_ARGS__)

namespace pragmanet::cudnn {

void require_success(cudaError_t status, const char* function);
void require_success(cudnnStatus_t status, const char* function);
void require_success(cublasStatus_t status, const char* function);

template <class Status, class... Parameters>
void enqueue(const char* name, Status (*function)(Parameters...),
             std::type_identity_t<Parameters>... arguments) {
  const auto call = [=](const auto&...) { require_success(function(arguments...), name); };
  const auto word = []<class T>(T value) -> std::uint64_t {
    if constexpr (std::is_pointer_v<T>) {
      return reinterpret_cast<std::uintptr_t>(value);
    } else if constexpr (std::is_floating_point_v<T>) {
      return std::bit_cast<std::uint64_t>(double{value});
    } else {
      return static_cast<std::uint64_t>(value);
    }
  };
  if (!Queue::open()) return call();
  Queue::open()->add({{word(function), word(arguments)...}, call});
}

/// A refusal of this shape or algorithm, as opposed to a mistake. cuDNN 9 has a range of them.
inline bool is_unsupported(cudnnStatus_t status) {
  return CUDNN_MAJOR >= 9 ? status / 1000 == CUDNN_STATUS_NOT_SUPPORTED / 1000
                          : status == CUDNN_STATUS_NOT_SUPPORTED;
}

inline constexpr Index kBlasWorkspace = 32 << 20;  ///< What NVIDIA recommends for an H100.

inline constexpr float kOne = 1, kZero = 0;

/// What the libraries call beta: how much of an output's old content is kept.
inline const float* keep_if(bool add) { return add ? &kOne : &kZero; }

/// A handle that is destroyed with its last copy.
template <class Handle>
using Owned = std::shared_ptr<std::remove_pointer_t<Handle>>;

/// In cuDNN's order. Unless it is to be a volume, a shape's planes lie one below another.
std::vector<int> extents_of(Index count, const Shape& shape, bool volume);

/// A window's two or three axes, as lists.
struct Axes {
  Axes(const Shape& input, const Window& window);

  bool volume;
  bool even = true;  ///< cuDNN pads both ends alike, and rounds sizes down.
  std::vector<int> sizes, strides, paddings, dilations;
};

inline cudnnDataType_t data_type(Scalar scalar) {
  return scalar == Scalar::bfloat16 ? CUDNN_DATA_BFLOAT16 : CUDNN_DATA_FLOAT;
}

/// A batch, channels-last.
Owned<cudnnTensorDescriptor_t> describe(Index samples, const Shape& shape, Scalar scalar = Scalar::float32,
                                        bool volume = false);

/// A descriptor of one shape, for each number of samples that is met.
class BatchDescriptors {
 public:
  BatchDescriptors(const Shape& shape, Scalar scalar, bool volume = false)
      : shape_(shape), scalar_(scalar), volume_(volume) {}

  cudnnTensorDescriptor_t operator()(Index samples);

 private:
  Shape shape_;
  Scalar scalar_;
  bool volume_;
  std::map<Index, Owned<cudnnTensorDescriptor_t>> made_;
};

/// A smaller batch can need more.
inline Index with_room_to_spare(Index workspace_bytes) { return workspace_bytes * 5 / 4 + (1 << 20); }

class GraphPlan;

/// One device's stream and handles.
class Library {
 public:
  Library(const Device& device, const BackendOptions& options);
  Library(const Library&) = delete;
  /// A handle must be destroyed with its own device current.
  ~Library() { cudaSetDevice(device_.id); }

  // These make the device current, since OpenMP changes that behind our back.
  cudnnHandle_t cudnn() const;
  cublasHandle_t cublas() const;

  /// Orders a region after the calls so far. In a queue, it is so without waiting.
  void wait() const;
  void fill_zeros(void* memory, Index bytes) const;

  cudaStream_t stream() const { return stream_.get(); }
  const Device& device() const { return device_; }
  const BackendOptions& options() const { return options_; }

  /// cuDNN's own routine for this is slow, and so frameworks sum it themselves too.
  void bias_gradient(Index pixels, Index channels, loops::Stored dy, float* db, bool add) const;

  void relu(cudnnTensorDescriptor_t batch, const void* x, void* y) const;
  void relu_backward(cudnnTensorDescriptor_t batch, const void* y, const void* dy, void* dx, bool add) const;
  cudnnActivationDescriptor_t relu_descriptor(bool keeps_nan) const { return relus_[keeps_nan].get(); }

 private:
  Device device_;
  BackendOptions options_;
  Buffer blas_workspace_, partial_sums_;
  Owned<cudaStream_t> stream_;
  Owned<cudnnHandle_t> cudnn_;
  Owned<cublasHandle_t> cublas_;
  std::array<Owned<cudnnActivationDescriptor_t>, 2> relus_;

 public:
  /// By all that they depend on. They come last, and so are destroyed before the handle.
  mutable std::map<std::array<Index, 7>, std::shared_ptr<const GraphPlan>> graph_plans;
};

/// A call of an operation's kernel for the whole planned slice, on scratch memory.
class Rehearsal {
 public:
  Rehearsal(const Device& device, const Operation& operation, const Request& request,
            const Kernel::Needs& needs);

  Call call;

 private:
  std::vector<Buffer> buffers_;
};

// The kernels, which queue their work on the stream. Each is null for a setting that cuDNN lacks.
std::unique_ptr<Kernel> plan_kernel(const Library& library, const Conv& op, const Request& request);
std::unique_ptr<Kernel> plan_kernel(const Library& library, const Dense& op, const Request& request);
std::unique_ptr<Kernel> plan_kernel(const Library& library, const MaxPool& op, const Request& request);
std::unique_ptr<Kernel> plan_kernel(const Library& library, const AveragePool& op, const Request& request);
std::unique_ptr<Kernel> plan_kernel(const Library& library, const Activate& op, const Request& request);
std::unique_ptr<Kernel> plan_kernel(const Library& library, const Lrn& op, const Request& request);
std::unique_ptr<Kernel> plan_kernel(const Library& library, const BatchNorm& op, const Request& request);
std::unique_ptr<Kernel> plan_kernel(const Library& library, const ChannelSoftmax& op, const Request& request);
std::unique_ptr<Kernel> plan_kernel(const Library& library, const SoftmaxLoss& op, const Request& request);

/// Likewise, and it throws if no engine takes the layer.
std::unique_ptr<Kernel> plan_by_graph(const Library& library, const Operation& operation,
                                      const Request& request);

}  // namespace pragmanet::cudnn
