// The kernels in kernels/, as the host calls them. Each is one launch. Pointers are
// resident on the grid's device and aligned to 16 bytes, and no tensor has 2^31 elements. Those to `void`
// are activations or their gradients, in the grid's type.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

#include "backend/precision.hpp"
#include "backend/tuned/gpu/mapping.hpp"
#include "ops/operation.hpp"

namespace pragmanet::gpu {

struct Grid {
  int device = 0;
  int cpu_threads = 0;  ///< If the device is a CPU, the threads of its one team.
  bool narrow = false;  ///< Activations are stored in bfloat16.

  Scalar scalar() const { return narrow ? Scalar::bfloat16 : Scalar::float32; }

  /// `count` activations further on.
  void* advanced(const void* values, Index count) const {
    return values ? static_cast<std::byte*>(const_cast<void*>(values)) + bytes_of(scalar(), count) : nullptr;
  }

  int teams(Index tiles) const { return cpu_threads > 0 ? 1 : static_cast<int>(tiles); }
  int threads(int lanes) const { return cpu_threads > 0 ? std::min(cpu_threads, lanes / 32) : lanes; }
};

/// Whether a team gets as many lanes as it asks for.
bool teams_are_whole(const Grid& grid);

/// Whether the device multiplies in waves: with AMD's matrix cores, or on a CPU that plays them.
bool has_waves(const Grid& grid);

/// The element of a pooling window that won, counted row by row.
using Argmax = std::uint8_t;
inline constexpr Argmax kNoArgmax = 255;  ///< ReLU made the whole window zero, so it passes no gradient.

/// The passes differ in which way their operands are contiguous, and in their epilogues.
enum class ProductPass : std::uint8_t {
  forward,          ///< Both along the depth.
  data_gradient,    ///< a along the depth, b along the columns.
  weight_gradient,  ///< a along the rows, b along the columns.
};

/// In words of 32 bits: so many floats, or twice as many bfloat16.
inline constexpr int kPanelWords = 16;

/// What a team computes of a product, and how. Each of its warps takes some blocks of 32 x 32.
struct TileShape {
  int warps_down, warps_across, blocks_down, blocks_across;
  int panels;   ///< Multiplied between two barriers. They make a stage,
  int stages;   ///< and all stages but one are being filled.
  double rate;  ///< The expected speed of a warp, beside the first shape's. It ranks shapes that haven't been
                ///< timed.
  bool in_waves = false;  ///< Each two warps are a wave of 64 lanes, which takes 64 x 64 on matrix cores.

  constexpr int rows() const { return 32 * warps_down * blocks_down; }
  constexpr int columns() const { return 32 * warps_across * blocks_across; }
  constexpr int warps() const { return warps_down * warps_across; }
  constexpr int stage_bytes() const { return panels * kPanelWords * (rows() + columns()) * 4; }

  /// Beyond 48 KiB, team memory is dynamic, and only a Queue can launch the kernel.
  constexpr int dynamic_bytes() const {
    return stages * stage_bytes() > 48 << 10 ? stages * stage_bytes() : 0;
  }

  /// A wide warp has no registers to spare. It is only for tensor cores, and for operands that come in quads.
  constexpr bool is_wide() const { return blocks_across > 1; }
  constexpr bool suits(Precision precision) const {
    return precision == Precision::fp32 ? !is_wide() : !in_waves;
  }
};

inline constexpr std::array kTileShapes{
    TileShape{2, 4, 2, 1, 1, 3, 1.0},        // 128 x 128
    TileShape{2, 2, 2, 1, 1, 3, 0.95},       // 128 x 64
    TileShape{2, 2, 1, 1, 1, 3, 0.75},       // 64 x 64
    TileShape{4, 1, 1, 1, 1, 3, 0.7},        // 128 x 32
    TileShape{4, 1, 2, 2, 1, 4, 1.15},       // 256 x 64
    TileShape{4, 2, 2, 2, 2, 3, 1.25},       // 256 x 128
    TileShape{2, 4, 2, 1, 1, 3, 1.6, true},  // 128 x 128
    TileShape{2, 2, 2, 1, 1, 3, 1.5, true},  // 128 x 64
};

/// Where sums go, and what happens to them on the way, in this order.
struct Output {
  void* c = nullptr;
  bool narrow = false;          ///< c and mask are in bfloat16.
  bool add = false;             ///< Add what c, and row_sums, hold.
  const float* bias = nullptr;  ///< One for each column.
  bool relu = false;
  Argmax* argmaxes = nullptr;  ///< If given, each four rows are a pooling window, and c gets their maximum.
  const void* mask = nullptr;  ///< In a data gradient, a ReLU's output. Where that is zero, so is c.
  float* row_sums = nullptr;   ///< In a weight gradient, may get the sum of each row of a: the bias gradient.
};

/// c [rows][columns] = a [rows][depth] * b [depth][columns], each seen through the mapping.
struct ProductJob {
  const void* a = nullptr;
  const void* b = nullptr;
  Output output;
  int rows = 0, columns = 0, depth = 0;
  /// In a backward pass, if given, a is the gradient of pooling's output, and is unpooled as it is read.
  const Argmax* argmaxes = nullptr;
  const Mapping* mapping = nullptr;
  int chunks = 1;       ///< The depth is cut into so many, each with a c and row_sums of its own,
  int chunk_pitch = 0;  ///< which lie this far apart.
};

/// `shape` is a position in kTileShapes, and suits the precision. In bf16, a and b are bfloat16.
template <Precision P>
void multiply(const Grid& grid, ProductPass pass, int shape, const ProductJob& job);

/// Adds up the job's chunks, in a fixed order. Each is [rows][columns] and then any row sums.
void sum_chunks(const Grid& grid, const ProductJob& chunked, const Output& output);

// A first layer whose filters are so short that a tile would be mostly empty. Both take the forward mapping,
// and weights in float32.
inline constexpr int kThinWeights = 4096;  ///< The most, with the filters rounded up to a multiple of 4.
void thin_forward(const Grid& grid, const ProductJob& job);

/// The job's a is dy and its b is x. `relu_output` may be null.
void thin_weight_gradient(const Grid& grid, const ProductJob& job, const void* relu_output);

// A depthwise convolution of images. They compute in fp32 at every precision.
void depthwise_forward(const Grid& grid, const Conv& op, Index samples, const void* x, const float* w,
                       const Output& y);
void depthwise_data_gradient(const Grid& grid, const Conv& op, Index samples, const float* w, const void* dy,
                             const Output& dx);
/// The job's a is dy, its b is x and its depth the output's pixels. It fills the chunks that `sum_chunks`
/// takes.
void depthwise_weight_gradient(const Grid& grid, const Conv& op, const ProductJob& job);

void pool_forward(const Grid& grid, const MaxPool& op, Index samples, const void* x, void* y,
                  Argmax* argmaxes);
void pool_backward(const Grid& grid, const MaxPool& op, Index samples, const Argmax* argmaxes, const void* dy,
                   void* dx, bool add);

/// If `dx` is given, it gets the gradient of the mean loss over `batch` samples.
void softmax_loss(const Grid& grid, int classes, int samples, Index batch, const float* x,
                  const std::int32_t* labels, float* y, float* losses, float* dx);

/// Returns the number of operations. `sink` only keeps the compiler from dropping them.
template <Precision P>
double spin(const Grid& grid, Index rounds, float* sink);

/// `shares` has, for each pixel of the output, one over its divisor.
void average_forward(const Grid& grid, const AveragePool& op, Index samples, const float* shares,
                     const void* x, void* y);
void average_backward(const Grid& grid, const AveragePool& op, Index samples, const float* shares,
                      const void* dy, void* dx, bool add);

/// `y` may be `x`, and `dx` may be `dy`.
void activate_all(const Grid& grid, Activation activation, Index count, const void* x, void* y);
void activation_gradients(const Grid& grid, Activation activation, Index count, const void* y, const void* dy,
                          void* dx, bool add);

/// y, which may be either operand, gets their weighted sum. One of weight 0 isn't read.
void blend(const Grid& grid, Index count, float a_weight, const void* a, float b_weight, const void* b,
           bool relu, void* y);

/// A place runs from the first of the columns to the end of a row.
void copy_columns(const Grid& grid, Index rows, Index columns, const void* from, Range from_place, void* to,
                  Range to_place, bool add);

void blend_runs(const Grid& grid, const ResidentBlend& blend, Index samples, const void* x, void* y,
                bool add);

/// The gradient of input `of`, or without dy the result. `operands` are the two inputs.
struct BroadcastPass {
  Index samples;
  std::array<const void*, 2> operands;
  const void* dy = nullptr;
  int of = 0;
  void* out;
  bool add = false;
  bool wide_sums = false;  ///< A gradient that is a sum is in float32, whatever the grid's type.
};

/// For a result, or the gradient of an input that is not repeated.
void broadcast_sweep(const Grid& grid, const Broadcast& op, const BroadcastPass& pass);
/// For the gradient of any input.
void broadcast_sums(const Grid& grid, const Broadcast& op, const BroadcastPass& pass);

// The pass's x, dy and out are in the grid's type.
void respond(const Grid& grid, const loops::ResponsePass<float>& pass);
void apply_responses(const Grid& grid, const loops::ResponsePass<float>& pass);

// The pass's x, y, dy and dx are in the grid's type.
void norm_guess(const Grid& grid, const loops::NormPass<float>& pass);
void norm_sums(const Grid& grid, const loops::NormPass<float>& pass, bool backward);
void norm_apply(const Grid& grid, const loops::NormPass<float>& pass, bool backward);

/// For a beta of 0.75. `inverses` has x's shape, and holds one over each base.
void lrn_forward(const Grid& grid, const Lrn& op, Index samples, const void* x, void* y, float* inverses);
void lrn_backward(const Grid& grid, const Lrn& op, Index samples, const void* x, const void* y,
                  const float* inverses, const void* dy, void* dx, bool add);

/// A function whose gradient is computed from its input.
enum class Curve : std::uint8_t { gelu, gelu_by_tanh, silu, hard_swish, mish };

/// out = curve(x); or, if dy is given, the gradient of x.
void apply_curve(const Grid& grid, Curve curve, Index count, const void* x, const void* dy, void* out,
                 bool add);

/// Of each row of C: out = softmax(in); or, if dy is given, `in` is that softmax and out its input's
/// gradient.
void softmax_rows(const Grid& grid, int rows, int C, const void* in, const void* dy, void* out, bool add);

/// `moments` is as in `loops`. Without dy it writes those and y, and with it dx.
void group_norm_sets(const Grid& grid, const GroupNorm& op, Index samples, const void* x, const float* w,
                     const float* b, float* moments, const void* dy, void* out, bool add);
/// `sums` [chunks][2][channels] gets parts of the weight's gradient, and of the bias's.
void group_norm_chunks(const Grid& grid, const GroupNorm& op, Index samples, int chunks, const void* x,
                       const float* moments, const void* dy, float* sums);

/// `sums` [samples][chunks][classes] is scratch, and `totals` [samples][classes] is as in `loops`.
void mask_losses(const Grid& grid, const SegmentationLoss& op, Index samples, int chunks, const float* x,
                 const float* masks, float* y, float* surprises, MaskSums<double>* sums,
                 MaskSums<float>* totals, float* losses);

inline constexpr int kWidestHead = 64;
enum class AttentionPass : std::uint8_t { query_gradient, key_gradient, value_gradient, forward };

/// `totals` is as in `loops`. `deltas` is as large; the query's pass fills it with each dy . y, for the
/// key's.
void attend(const Grid& grid, const Attention& op, Index samples, AttentionPass pass,
            const AttentionOperands<float>& t, float* totals, float* deltas, float* y, const float* dy);

/// After the query's pass.
void attention_bias_gradient(const Grid& grid, const Attention& op, Index samples,
                             const AttentionOperands<float>& t, const float* totals, const float* deltas,
                             const float* dy);

void sgd_update(const Grid& grid, Index count, float rate, float momentum, float decay, const float* g,
                float* v, float* w);

}  // namespace pragmanet::gpu
