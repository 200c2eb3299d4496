// The kernels in kernels/, as the host calls them. Each is one launch, and complete on return. Pointers are
// resident on the grid's device and aligned to 16 bytes, and no tensor has 2^31 elements.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

#include "backend/loops/kernels.hpp"
#include "backend/operation.hpp"
#include "backend/precision.hpp"
#include "backend/tuned/gpu/mapping.hpp"

namespace pragmanet::gpu {

struct Grid {
  int device = 0;
  int cpu_threads = 0;  ///< If the device is a CPU, the threads of its one team.

  int teams(Index tiles) const { return cpu_threads > 0 ? 1 : static_cast<int>(tiles); }
  int threads(int lanes) const { return cpu_threads > 0 ? std::min(cpu_threads, lanes / 32) : lanes; }
};

/// Whether a team gets as many lanes as it asks for.
bool teams_are_whole(const Grid& grid);

/// The element of a pooling window that won, counted row by row.
using Winner = std::uint8_t;
inline constexpr Winner kNoWinner = 255;  ///< ReLU made the whole window zero, so it passes no gradient.

/// The passes differ in which way their operands are contiguous, and in their epilogues.
enum class ProductPass : std::uint8_t {
  forward,          ///< Both along the depth.
  data_gradient,    ///< a along the depth, b along the columns.
  weight_gradient,  ///< a along the rows, b along the columns.
};

/// What a team computes of a product. A warp takes 32 x 32, or two such, one above the other.
struct TileShape {
  int warps_down, warps_across, warp_blocks;
  double rate;  ///< The expected speed of a warp, beside the first shape's. Larger tiles load less.

  constexpr int rows() const { return 32 * warps_down * warp_blocks; }
  constexpr int columns() const { return 32 * warps_across; }
  constexpr int warps() const { return warps_down * warps_across; }
};

inline constexpr int kPanelDepth = 16;
inline constexpr std::array kTileShapes{
    TileShape{2, 4, 2, 1.0},   // 128 x 128
    TileShape{2, 2, 2, 0.95},  // 128 x 64
    TileShape{2, 2, 1, 0.75},  // 64 x 64
    TileShape{4, 1, 1, 0.7},   // 128 x 32
};

/// Where sums go, and what happens to them on the way, in this order.
struct Output {
  float* c = nullptr;
  bool add = false;             ///< Add what c, and row_sums, hold.
  const float* bias = nullptr;  ///< One for each column.
  bool relu = false;
  Winner* winners = nullptr;  ///< If given, each four rows are a pooling window, and c gets their maximum.
  float* row_sums = nullptr;  ///< In a weight gradient, gets the sum of each row of a: the bias gradient.
};

/// c [rows][columns] = a [rows][depth] * b [depth][columns], each seen through the mapping.
struct ProductJob {
  const float* a = nullptr;
  const float* b = nullptr;
  Output output;
  int rows = 0, columns = 0, depth = 0;
  const Mapping* mapping = nullptr;
  int chunks = 1;       ///< The depth is cut into so many, each with a c and row_sums of its own,
  int chunk_pitch = 0;  ///< which lie this far apart.
};

/// `shape` is a position in kTileShapes.
template <Precision P>
void multiply(const Grid& grid, ProductPass pass, int shape, const ProductJob& job);

/// Adds up the job's chunks, in a fixed order. Each is [rows][columns] and then any row sums.
void sum_chunks(const Grid& grid, const ProductJob& chunked, const Output& output);

// A first layer whose filters are so short that a tile would be mostly empty. Both take the forward mapping.
inline constexpr int kThinWeights = 4096;  ///< The most, with the filters rounded up to a multiple of 4.
void thin_forward(const Grid& grid, const ProductJob& job);

/// The job's a is dy and its b is x. `relu_output` and `winners` may be null; with winners, dy is pooled.
void thin_weight_gradient(const Grid& grid, const ProductJob& job, const float* relu_output,
                          const Winner* winners);

// A depthwise convolution of images. They compute in fp32 at every precision.
void depthwise_forward(const Grid& grid, const Conv& op, Index samples, const float* x, const float* w,
                       const Output& y);
void depthwise_data_gradient(const Grid& grid, const Conv& op, Index samples, const float* w, const float* dy,
                             const Output& dx);
/// The job's a is dy, its b is x and its depth the output's pixels. It fills the chunks that `sum_chunks`
/// takes.
void depthwise_weight_gradient(const Grid& grid, const Conv& op, const ProductJob& job);

void pool_forward(const Grid& grid, const MaxPool& op, Index samples, const float* x, float* y,
                  Winner* winners);
void pool_backward(const Grid& grid, const MaxPool& op, Index samples, const Winner* winners, const float* dy,
                   float* dx, bool add);

/// If `dx` is given, it gets the gradient of the mean loss over `batch` samples.
void softmax_loss(const Grid& grid, int classes, int samples, Index batch, const float* x,
                  const std::int32_t* labels, float* y, float* losses, float* dx);

/// Returns the number of operations. `sink` only keeps the compiler from dropping them.
template <Precision P>
double spin(const Grid& grid, Index rounds, float* sink);

/// `shares` has, for each pixel of the output, one over its divisor.
void average_forward(const Grid& grid, const AveragePool& op, Index samples, const float* shares,
                     const float* x, float* y);
void average_backward(const Grid& grid, const AveragePool& op, Index samples, const float* shares,
                      const float* dy, float* dx, bool add);

/// `y` may be `x`, and `dx` may be `dy`.
void activate_all(const Grid& grid, Activation activation, Index count, const float* x, float* y);
void deactivate_all(const Grid& grid, Activation activation, Index count, const float* y, const float* dy,
                    float* dx, bool add);

/// y, which may be either operand, gets their weighted sum. One of weight 0 isn't read.
void blend(const Grid& grid, Index count, float a_weight, const float* a, float b_weight, const float* b,
           bool relu, float* y);

/// A place runs from the first of the columns to the end of a row.
void copy_columns(const Grid& grid, Index rows, Index columns, const float* from, Range from_place, float* to,
                  Range to_place, bool add);

void norm_sums(const Grid& grid, const loops::NormPass<float>& pass, bool backward);
void norm_apply(const Grid& grid, const loops::NormPass<float>& pass, bool backward);

/// For a beta of 0.75. `inverses` has x's shape, and holds one over each base.
void lrn_forward(const Grid& grid, const Lrn& op, Index samples, const float* x, float* y, float* inverses);
void lrn_backward(const Grid& grid, const Lrn& op, Index samples, const float* x, const float* y,
                  const float* inverses, const float* dy, float* dx, bool add);

void sgd_update(const Grid& grid, Index count, float rate, float momentum, float decay, const float* g,
                float* v, float* w);

}  // namespace pragmanet::gpu
