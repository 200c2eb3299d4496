// The libraries' handles and descriptors, owned, with every status checked.
#pragma once

#include <cublas_v2.h>
#include <cuda_runtime_api.h>
#include <cudnn.h>

#include <map>
#include <memory>
#include <vector>

#include "backend/backend.hpp"
#include "core/shape.hpp"
#include "device/device.hpp"

/// Throws, with the function's name, unless it succeeds.
#define CHECKED(function, ...) ::pragmanet::cudnn::require_success(function(__VA_ARGS__), #function)

namespace pragmanet::cudnn {

void require_success(cudaError_t status, const char* function);
void require_success(cudnnStatus_t status, const char* function);
void require_success(cublasStatus_t status, const char* function);

/// A refusal of this shape or algorithm, as opposed to a mistake. cuDNN 9 has a range of them.
inline bool is_unsupported(cudnnStatus_t status) {
  return CUDNN_MAJOR >= 9 ? status / 1000 == CUDNN_STATUS_NOT_SUPPORTED / 1000
                          : status == CUDNN_STATUS_NOT_SUPPORTED;
}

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

/// A batch, channels-last.
Owned<cudnnTensorDescriptor_t> describe(Index samples, const Shape& shape, bool volume = false);

/// A descriptor of one shape, for each number of samples that is met.
class BatchDescriptors {
 public:
  explicit BatchDescriptors(const Shape& shape, bool volume = false) : shape_(shape), volume_(volume) {}

  cudnnTensorDescriptor_t operator()(Index samples);

 private:
  Shape shape_;
  bool volume_;
  std::map<Index, Owned<cudnnTensorDescriptor_t>> made_;
};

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

  void wait() const;
  void fill_zeros(void* memory, Index bytes) const;

  const Device& device() const { return device_; }
  const BackendOptions& options() const { return options_; }

  // What convolutions and dense layers do alike. y and dy are `batch`, and b and db one pixel of it.
  void add_bias(cudnnTensorDescriptor_t pixel, const float* b, cudnnTensorDescriptor_t batch, float* y) const;
  void bias_gradient(cudnnTensorDescriptor_t batch, const float* dy, cudnnTensorDescriptor_t pixel, float* db,
                     bool add) const;
  void relu(cudnnTensorDescriptor_t batch, const float* x, float* y) const;
  void relu_backward(cudnnTensorDescriptor_t batch, const float* y, const float* dy, float* dx,
                     bool add) const;
  /// In place, on `count` elements. Activations other than ReLU are those of `loops`.
  void activate(Activation activation, cudnnTensorDescriptor_t batch, Index count, float* y) const;
  void deactivate(Activation activation, cudnnTensorDescriptor_t batch, Index count, const float* y,
                  float* dy) const;
  cudnnActivationDescriptor_t relu_descriptor() const { return relu_.get(); }

 private:
  Device device_;
  BackendOptions options_;
  Owned<cudaStream_t> stream_;
  Owned<cudnnHandle_t> cudnn_;
  Owned<cublasHandle_t> cublas_;
  Owned<cudnnActivationDescriptor_t> relu_;
};

}  // namespace pragmanet::cudnn
