// cuDNN's graph API: tensors and operations are described, and an engine's plan runs them.
#pragma once

#include <algorithm>
#include <optional>

#include "backend/cudnn/library.hpp"

namespace pragmanet::cudnn {

using Numbers = std::vector<std::int64_t>;

/// The graph API's one kind of object. It keeps alive the others that it was made from.
class Descriptor {
 public:
  explicit Descriptor(cudnnBackendDescriptorType_t type) {
    cudnnBackendDescriptor_t made = nullptr;
    CHECKED(cudnnBackendCreateDescriptor, type, &made);
    own_.reset(made, cudnnBackendDestroyDescriptor);
  }

  cudnnBackendDescriptor_t get() const { return own_.get(); }

  template <class T>
  Descriptor& set(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type, T value) {
    CHECKED(cudnnBackendSetAttribute, get(), name, type, 1, static_cast<const void*>(&value));
    return *this;
  }

  template <class T>
  Descriptor& set(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type, std::vector<T> values) {
    CHECKED(cudnnBackendSetAttribute, get(), name, type, std::ssize(values),
            static_cast<const void*>(values.data()));
    return *this;
  }

  Descriptor& set(cudnnBackendAttributeName_t name, const Numbers& numbers) {
    return set(name, CUDNN_TYPE_INT64, numbers);
  }

  Descriptor& join(cudnnBackendAttributeName_t name, const std::vector<Descriptor>& parts) {
    parts_.insert(parts_.end(), parts.begin(), parts.end());
    return set(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, handles_of(parts));
  }

  Descriptor& finish() {
    CHECKED(cudnnBackendFinalize, get());
    return *this;
  }

  /// Overwrites the first of `values`, and drops the rest.
  template <class T>
  std::vector<T> read(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type,
                      std::vector<T> values) const {
    std::int64_t count = 0;
    CHECKED(cudnnBackendGetAttribute, get(), name, type, std::ssize(values), &count,
            static_cast<void*>(values.data()));
    values.resize(std::min(count, std::ssize(values)));
    return values;
  }

  std::vector<Descriptor> read_parts(cudnnBackendAttributeName_t name, cudnnBackendDescriptorType_t type,
                                     int most) const {
    std::vector<Descriptor> parts;
    while (std::ssize(parts) < most) parts.emplace_back(type).parts_ = {*this};
    parts.erase(parts.begin() + std::ssize(read(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, handles_of(parts))),
                parts.end());
    return parts;
  }

 private:
  static std::vector<cudnnBackendDescriptor_t> handles_of(const std::vector<Descriptor>& parts) {
    std::vector<cudnnBackendDescriptor_t> handles(parts.size());
    std::ranges::transform(parts, handles.begin(), &Descriptor::get);
    return handles;
  }

  std::vector<Descriptor> parts_;
  std::shared_ptr<void> own_;
};

/// Channels-last, and yet to be finished. `id` is its place among the operands of GraphPlan::run, from 1.
Descriptor tensor_of(Index id, Index count, const Shape& shape, Scalar scalar, bool volume = false);

/// Its other tensors are yet to be given.
Descriptor pointwise(cudnnPointwiseMode_t mode, const Descriptor& x);

class GraphPlan {
 public:
  /// With engine number `rank`, among those that cuDNN's heuristics propose and whose arithmetic was asked
  /// for. Empty if there are too few. Throws if cuDNN refuses the graph, or that engine's plan.
  static std::optional<GraphPlan> make(const Library& library, const std::vector<Descriptor>& operations,
                                       int rank);

  /// Null operands are those that the graph lacks.
  template <class... Pointers>
  void run(const Library& library, void* workspace, Pointers... operands) const {
    enqueue("cudnnBackendExecute", execute<std::conditional_t<true, const void*, Pointers>...>,
            library.cudnn(), plan_.get(), workspace, operands...);
  }

  Index workspace_bytes;
  Shortcut shortcut;

 private:
  GraphPlan(const Descriptor& plan, Shortcut shortcut);

  template <class... Pointers>
  static cudnnStatus_t execute(cudnnHandle_t cudnn, cudnnBackendDescriptor_t plan, void* workspace,
                               Pointers... operands) {
    return cudnnBackendExecute(cudnn, plan, variant_pack(workspace, {operands...}).get());
  }
  static Descriptor variant_pack(void* workspace, const std::vector<const void*>& operands);

  Descriptor plan_;
};

}  // namespace pragmanet::cudnn
