#pragma once

#include <memory>

#include "backend/backend.hpp"
#include "core/index.hpp"
#include "device/device.hpp"

namespace pragmanet::loops {

/// The back end that takes every operation on every device, one at a time. With T = double it is the
/// oracle of `check`.
template <class T>
std::shared_ptr<Backend> make_backend(const Device& device);

/// In double precision it is compiled for the host alone, since every device kernel slows the link.
template <class T>
std::unique_ptr<Kernel> plan_operation(const Device& device, const Operation& operation,
                                       const Request& request) {
  const auto plan = [&]<class Op>(const Op& op) -> std::unique_ptr<Kernel> {
    return std::make_unique<LoopsKernel<T, Op>>(device, op, request);
  };
  return std::visit(plan, operation);
}
SHARED_LOOPS(plan_operation);

// These are compiled for the devices too. Each is complete on return.

template <class T>
void update(int device, Method method, const UpdateFactors<T>& factors, Range elements, const T* g, T* v,
            T* s, T* w);

void gather(int device, const GatherCall& call);
void sum_losses(int device, const LossCall& call);
void sum_parts(int device, const ReduceCall& call);

/// For a softmax that gives logarithms: takes the losses from y, and then makes y the probabilities.
void losses_from_logarithms(int device, Index classes, Index samples, const std::int32_t* labels, float* y,
                            float* losses);

// For ceilings, regions that each use one resource to the full.

/// Multiply-adds in registers, on enough threads to fill a GPU. Returns the number of operations. `sink` only
/// keeps the compiler from dropping them.
double spin(int device, Index rounds, float* sink);

/// y += x: two reads and a write for each element, with no hidden read of a line that is only written.
void stream(int device, Index count, const float* x, float* y);

void do_nothing(int device);

// For tensors in float32 or bfloat16, whichever the plan has chosen.

struct Stored {
  void* values;
  Scalar scalar = Scalar::float32;
};

// From the other type. Both arrays are aligned to 16 bytes.
void to_float(int device, Index count, const void* from, void* to, bool add);
void to_bf16(int device, Index count, const void* from, void* to, bool add);

/// In place.
void activate_stored(int device, Activation activation, Index count, Stored y);
void undo_activation(int device, Activation activation, Index count, Stored y, void* dy);

/// Of x [rows][columns], in a fixed order. `scratch` holds kColumnScratch floats.
inline constexpr Index kColumnScratch = 1 << 19;
void sum_columns(int device, Index rows, Index columns, Stored x, float* scratch, float* sums, bool add);

}  // namespace pragmanet::loops
