// The contract between the code that plans kernels and the code that calls them.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

#include "core/index.hpp"

namespace pragmanet {

/// The type of a tensor's numbers. Labels are std::int32_t, whatever the others are.
enum class Scalar : std::uint8_t { float32, float64, bfloat16 };

template <class T>
inline constexpr Scalar kScalarOf = std::is_same_v<T, double> ? Scalar::float64 : Scalar::float32;

constexpr Index bytes_of(Scalar scalar, Index count) {
  return count * (scalar == Scalar::float64 ? 8 : scalar == Scalar::float32 ? 4 : 2);
}

/// The type of the parameters and sums that go with activations of this one.
constexpr Scalar widened(Scalar scalar) { return scalar == Scalar::bfloat16 ? Scalar::float32 : scalar; }

/// What a backward pass does with a gradient buffer.
enum class Write : std::uint8_t { skip, overwrite, add };

/// How a pass got its result with less than the dense arithmetic, or that a library refused it a fusion.
enum class Shortcut : std::uint8_t { none, sparse, winograd, fourier, unpadded, unfused };

constexpr std::string_view name_of(Shortcut shortcut) {
  constexpr std::array kNames{"", "sparse", "Winograd", "FFT", "unpadded", "unfused"};
  return kNames.at(static_cast<std::size_t>(shortcut));
}

/// What a pass did of the dense arithmetic.
struct Effort {
  Effort(Shortcut shortcut, double share) : shortcut(shortcut), share(share) {}
  /// For a library that doesn't tell the share.
  Effort(Shortcut shortcut = Shortcut::none)
      : Effort(shortcut, shortcut == Shortcut::none || shortcut == Shortcut::unfused ? 1 : 0) {}

  Shortcut shortcut;
  double share;  ///< Of the multiplications, or 0 if nobody knows.
};

/// What a kernel is planned for.
struct Request {
  Index slice = 1;                     ///< The most samples in one call.
  bool fuse = false;                   ///< Whether the kernel may cover more than one operation.
  Write input_gradient = Write::skip;  ///< Of the first operation's first input.
  bool weight_gradient = false;

  bool training = false;  ///< Dropout drops, and batch norm measures its samples unless it is frozen.
  std::vector<Write> other_gradients;  ///< Of a join's or a concatenation's further inputs.
  bool recurrent = false;              ///< Most of its calls will repeat.
  /// Of its inputs, its outputs and their gradients. Only a back end that stores it is asked.
  Scalar scalar = Scalar::float32;
  /// The first input is a ReLU's output, and this kernel is the last to write its gradient.
  bool after_relu = false;
  /// Of the second input of a join later in the run. It concerns only a kernel that covers that join.
  Write joined_gradient = Write::skip;

  Write gradient_of(Index input) const {
    return input == 0                             ? input_gradient
           : input <= std::ssize(other_gradients) ? other_gradients[input - 1]
                                                  : Write::skip;
  }

  bool data_gradient() const {
    return input_gradient != Write::skip ||
           std::ranges::count(other_gradients, Write::skip) < std::ssize(other_gradients);
  }

  bool backward() const { return weight_gradient || data_gradient(); }
};

/// A tensor on the kernel's device, of the plan's Scalar, which is `widened` for a parameter.
/// `gradient` is null if nobody wants it.
struct Operand {
  void* value = nullptr;
  void* gradient = nullptr;
};

struct Call {
  std::vector<Operand> inputs;      ///< Of the first operation covered, and of any later join.
  std::vector<Operand> outputs;     ///< Of the last. A backward pass may overwrite their gradients.
  std::vector<Operand> parameters;  ///< Of all, in order.
  std::byte* state = nullptr;       ///< This kernel's own; it lasts from a forward to its backward passes.
  std::byte* workspace = nullptr;   ///< Shared; it lasts for a forward pass, or for the backward passes.

  Index samples = 0;
  Index batch = 0;          ///< Samples in the whole batch, over all slices and devices.
  bool first_slice = true;  ///< Weight gradients overwrite in the first slice and add in later ones.
  /// The workspace was last used by this same pass, on these weights.
  bool repeats = false;
  /// As in its last call, and the state is as that left it. Only for one that lasts.
  bool same_weights = false;

  // All that a kernel's random numbers may depend on.
  std::uint64_t seed = 0;
  Index step = 0;
  Index first_sample = 0;  ///< Position in the whole batch.

  bool gradient_is_masked = false;  ///< The output's, by its reader: see `Needs::masks_input_gradient`.

  template <class T = float>
  const T* input(Index i) const {
    return static_cast<const T*>(inputs[i].value);
  }
  template <class T = float>
  T* input_gradient(Index i) const {
    return static_cast<T*>(inputs[i].gradient);
  }
};

/// The usual operands of a call under their usual letters.
template <class T>
struct Tensors {
  explicit Tensors(const Call& call)
      : x(static_cast<T*>(call.inputs[0].value)),
        dx(static_cast<T*>(call.inputs[0].gradient)),
        y(static_cast<T*>(call.outputs[0].value)),
        dy(static_cast<T*>(call.outputs[0].gradient)) {
    if (call.inputs.size() > 1) labels = static_cast<const std::int32_t*>(call.inputs[1].value);
    if (call.outputs.size() > 1) losses = static_cast<T*>(call.outputs[1].value);
    if (call.parameters.empty()) return;
    w = static_cast<T*>(call.parameters[0].value);
    dw = static_cast<T*>(call.parameters[0].gradient);
    if (call.parameters.size() < 2) return;
    b = static_cast<T*>(call.parameters[1].value);
    db = static_cast<T*>(call.parameters[1].gradient);
  }

  const T* x;
  T* dx;
  T* y;
  T* dy;
  const T* w = nullptr;
  T* dw = nullptr;
  const T* b = nullptr;
  T* db = nullptr;
  const std::int32_t* labels = nullptr;
  T* losses = nullptr;
};

/// Computes one or more consecutive operations on one device. For each slice the caller runs `forward`,
/// and later, with no other kernel in between, `begin_backward`, `weight_gradient` and `data_gradient`,
/// leaving out those that the request didn't ask for. No pass allocates. A loss may write its input's
/// gradient as early as `forward`.
class Kernel {
 public:
  struct Needs {
    Index operations = 1;  ///< How many it covers, from the start of the run that it was shown.
    Index state_bytes = 0;
    Index workspace_bytes = 0;
    bool backward_reads_inputs = true;  ///< Of the first operation.
    bool backward_reads_outputs = true;
    bool state_lasts = false;  ///< From one call to the next, as a cache of packed weights.
    /// Its backward pass would start with a sweep for ReLU's gradient, which the next kernel can spare it.
    bool ends_in_relu = false;
    /// If planned `after_relu`, it leaves the first input's whole gradient zero wherever that input is.
    bool masks_input_gradient = false;
    /// False if it rounds even small integers, and spreads a NaN to its neighbours, as a transform may.
    bool exact = true;

    constexpr Needs with_state(Index bytes) const {
      Needs changed = *this;
      changed.state_bytes = bytes;
      return changed;
    }
  };

  static const Needs kReadsNeither;

  virtual ~Kernel() = default;

  virtual Needs needs() const = 0;
  virtual void forward(const Call& call) = 0;

  /// Work that both gradients share, such as the activation's. It is timed with the first of them.
  virtual void begin_backward(const Call&) {}
  virtual void weight_gradient(const Call&) {}
  /// Of each input in turn, since two may be the same tensor.
  virtual void data_gradient(const Call&) {}

  /// Of the pass that ran last.
  virtual Effort effort() const { return {}; }
};

inline constexpr Kernel::Needs Kernel::kReadsNeither{.backward_reads_inputs = false,
                                                     .backward_reads_outputs = false};

}  // namespace pragmanet
