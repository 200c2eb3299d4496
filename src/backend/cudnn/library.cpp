#include "backend/cudnn/library.hpp"

#include <array>

namespace pragmanet::cudnn {

namespace {

OutOfMemory no_room(const char* function) {
  return OutOfMemory("{} found no room on the GPU; free some of its memory", function);
}

}  // namespace

void require_success(cudaError_t status, const char* function) {
  if (status == cudaErrorMemoryAllocation) throw no_room(function);
  if (status != cudaSuccess) throw Error("{} failed: {}", function, cudaGetErrorString(status));
}

void require_success(cudnnStatus_t status, const char* function) {
  if (status == CUDNN_STATUS_SUCCESS) return;
  std::array<char, 256> reason{};
#if CUDNN_MAJOR >= 9
  constexpr cudnnStatus_t kNoMemory = CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED;
  cudnnGetLastErrorString(reason.data(), reason.size());
#else
  constexpr cudnnStatus_t kNoMemory = CUDNN_STATUS_ALLOC_FAILED;
#endif
  if (status == kNoMemory) throw no_room(function);
  throw Error("{} failed: {} {}", function, cudnnGetErrorString(status), reason.data());
}

void require_success(cublasStatus_t status, const char* function) {
  if (status == CUBLAS_STATUS_ALLOC_FAILED) throw no_room(function);
  if (status != CUBLAS_STATUS_SUCCESS)
    throw Error("{} failed with cuBLAS status {}", function, static_cast<int>(status));
}

std::vector<int> extents_of(Index count, const Shape& shape, bool volume) {
  std::vector<Index> extents{count, shape.channels, shape.depth, shape.height, shape.width};
  if (!volume) extents = {count, shape.channels, shape.depth * shape.height, shape.width};
  return {extents.begin(), extents.end()};
}

Axes::Axes(const Shape& input, const Window& window) : volume(input.depth > 1 || window.depth != Slide{}) {
  for (const Slide* slide : {&window.depth, &window.height, &window.width}) {
    if (slide == &window.depth && !volume) continue;
    sizes.push_back(slide->size);
    strides.push_back(slide->stride);
    paddings.push_back(slide->before);
    dilations.push_back(slide->dilation);
    even = even && slide->before == slide->after && slide->overhang == 0;
  }
}

Owned<cudnnTensorDescriptor_t> describe(Index samples, const Shape& shape, Scalar scalar, bool volume) {
  cudnnTensorDescriptor_t tensor = nullptr;
  CHECKED(cudnnCreateTensorDescriptor, &tensor);
  Owned<cudnnTensorDescriptor_t> owned(tensor, cudnnDestroyTensorDescriptor);
  const std::vector<int> extents = extents_of(samples, shape, volume);
  CHECKED(cudnnSetTensorNdDescriptorEx, tensor, CUDNN_TENSOR_NHWC, data_type(scalar), extents.size(),
          extents.data());
  return owned;
}

cudnnTensorDescriptor_t BatchDescriptors::operator()(Index samples) {
  Owned<cudnnTensorDescriptor_t>& descriptor = made_[samples];
  if (!descriptor) descriptor = describe(samples, shape_, scalar_, volume_);
  return descriptor.get();
}

Library::Library(const Device& device, const BackendOptions& options)
    : device_(device),
      options_(options),
      blas_workspace_(device, kBlasWorkspace),
      partial_sums_(device, bytes_of<float>(loops::kColumnScratch)) {
  auto* stream = static_cast<cudaStream_t>(Queue::stream_of(device));
  CHECKED(cudaSetDevice, device.id);
  if (stream) {
    stream_.reset(stream, [](cudaStream_t) {});
  } else {
    CHECKED(cudaStreamCreateWithFlags, &stream, cudaStreamNonBlocking);
    stream_.reset(stream, cudaStreamDestroy);
  }

  cudnnHandle_t cudnn = nullptr;
  CHECKED(cudnnCreate, &cudnn);
  cudnn_.reset(cudnn, cudnnDestroy);
  CHECKED(cudnnSetStream, cudnn, stream);

  cublasHandle_t cublas = nullptr;
  CHECKED(cublasCreate, &cublas);
  cublas_.reset(cublas, cublasDestroy);
  CHECKED(cublasSetStream, cublas, stream);
  CHECKED(cublasSetWorkspace, cublas, blas_workspace_.data(),
          kBlasWorkspace);  // Or a graph would allocate one.

  for (const bool keeps_nan : {false, true}) {
    cudnnActivationDescriptor_t relu = nullptr;
    CHECKED(cudnnCreateActivationDescriptor, &relu);
    relus_[keeps_nan].reset(relu, cudnnDestroyActivationDescriptor);
    CHECKED(cudnnSetActivationDescriptor, relu, CUDNN_ACTIVATION_RELU,
            keeps_nan ? CUDNN_PROPAGATE_NAN : CUDNN_NOT_PROPAGATE_NAN, 0);
  }
}

cudnnHandle_t Library::cudnn() const {
  CHECKED(cudaSetDevice, device_.id);
  return cudnn_.get();
}

cublasHandle_t Library::cublas() const {
  CHECKED(cudaSetDevice, device_.id);
  return cublas_.get();
}

void Library::wait() const {
  if (!Queue::open()) CHECKED(cudaStreamSynchronize, stream_.get());
}

void Library::fill_zeros(void* memory, Index bytes) const {
  CHECKED(cudaSetDevice, device_.id);
  QUEUED(cudaMemsetAsync, memory, 0, bytes, stream_.get());
}

void Library::bias_gradient(Index pixels, Index channels, loops::Stored dy, float* db, bool add) const {
  wait();
  loops::sum_columns(device_.id, pixels, channels, dy, partial_sums_.data<float>(), db, add);
}

void Library::relu(cudnnTensorDescriptor_t batch, const void* x, void* y) const {
  QUEUED(cudnnActivationForward, cudnn(), relu_descriptor(true), &kOne, batch, x, &kZero, batch, y);
}

/// The output serves as the input too: they are positive in the same places.
void Library::relu_backward(cudnnTensorDescriptor_t batch, const void* y, const void* dy, void* dx,
                            bool add) const {
  QUEUED(cudnnActivationBackward, cudnn(), relu_descriptor(true), &kOne, batch, y, batch, dy, batch, y,
         keep_if(add), batch, dx);
}

}  // namespace pragmanet::cudnn
