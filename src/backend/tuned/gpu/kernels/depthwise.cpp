// A convolution with a filter for each channel. Neighbouring threads take neighbouring channels, so x and y
// are read in whole lines; the weights [C][KH][KW] stay in the cache.
#include "backend/tuned/gpu/kernels/packs.hpp"
#include "backend/tuned/gpu/launches.hpp"

namespace pragmanet::gpu {

void depthwise_forward(const Grid& grid, const Conv& op, Index samples, const void* x, const float* w,
                       const Output& output) {
  const Slide &down = op.window.height, &across = op.window.width;
  const int KH = down.size, SH = down.stride, DH = down.dilation, top = down.before, H = op.input.height;
  const int KW = across.size, SW = across.stride, DW = across.dilation, left = across.before,
            W = op.input.width;
  const unsigned C = op.filters, P = op.output().height, Q = op.output().width, count = samples * P * Q * C;
  const float* bias = output.bias;
  void* y = output.c;
  const bool relu = output.relu;
  const bool narrow = grid.narrow;
#pragma omp target teams distribute parallel for device(grid.device) is_device_ptr(x, w, bias, y)
  for (unsigned at = 0; at < count; ++at) {
    const int c = at % C, q = at / C % Q, p = at / C / Q % P, n = at / C / Q / P;
    float sum = bias ? bias[c] : 0;
    for (int i = 0; i < KH; ++i) {
      for (int j = 0; j < KW; ++j) {
        const int row = p * SH + i * DH - top, column = q * SW + j * DW - left;
        if (row < 0 || row >= H || column < 0 || column >= W) continue;
        sum += load_one(x, narrow, ((n * H + row) * W + column) * C + c) * w[(c * KH + i) * KW + j];
      }
    }
    store<1>(y, narrow, at, relu && sum < 0 ? 0 : sum);
  }
}

void depthwise_data_gradient(const Grid& grid, const Conv& op, Index samples, const float* w, const void* dy,
                             const Output& output) {
  const Slide &down = op.window.height, &across = op.window.width;
  const int KH = down.size, SH = down.stride, DH = down.dilation, top = down.before, P = op.output().height;
  const int KW = across.size, SW = across.stride, DW = across.dilation, left = across.before,
            Q = op.output().width;
  const unsigned C = op.filters, H = op.input.height, W = op.input.width, count = samples * H * W * C;
  void* dx = output.c;
  const void* mask = output.mask;
  const bool add = output.add;
  const bool narrow = grid.narrow;
#pragma omp target teams distribute parallel for device(grid.device) is_device_ptr(w, dy, dx, mask)
  for (unsigned at = 0; at < count; ++at) {
    const int c = at % C, column = at / C % W, row = at / C / W % H, n = at / C / W / H;
    float sum = add ? load_one(dx, narrow, at) : 0;
    for (int i = 0; i < KH; ++i) {
      const int start_row = row + top - i * DH, p = start_row / SH;
      if (start_row < 0 || start_row != p * SH || p >= P) continue;
      for (int j = 0; j < KW; ++j) {
        const int start_column = column + left - j * DW, q = start_column / SW;
        if (start_column < 0 || start_column != q * SW || q >= Q) continue;
        sum += load_one(dy, narrow, ((n * P + p) * Q + q) * C + c) * w[(c * KH + i) * KW + j];
      }
    }
    store<1>(dx, narrow, at, mask && load_one(mask, narrow, at) <= 0 ? 0 : sum);
  }
}

/// A thread sums one tap of one channel over a chunk of the output's rows. A last tap is the bias.
void depthwise_weight_gradient(const Grid& grid, const Conv& op, const ProductJob& job) {
  const Slide &down = op.window.height, &across = op.window.width;
  const int SH = down.stride, DH = down.dilation, top = down.before, H = op.input.height,
            P = op.output().height;
  const int KW = across.size, SW = across.stride, DW = across.dilation, left = across.before,
            W = op.input.width, Q = op.output().width;
  const int C = op.filters, taps = job.columns, rows = job.depth / Q, chunks = job.chunks,
            pitch = job.chunk_pitch;
  const int count = chunks * (taps + 1) * C;
  const void *dy = job.a, *x = job.b;
  auto* sums = static_cast<float*>(job.output.c);
  const bool narrow = grid.narrow;
#pragma omp target teams distribute parallel for device(grid.device) is_device_ptr(dy, x, sums)
  for (int at = 0; at < count; ++at) {
    const int c = at % C, tap = at / C % (taps + 1), chunk = at / C / (taps + 1);
    float sum = 0;
    for (int r = chunk; r < rows; r += chunks) {
      const int n = r / P, row = r % P * SH + tap / KW * DH - top;
      for (int q = 0, column = tap % KW * DW - left; q < Q; ++q, column += SW) {
        const bool inside = row >= 0 && row < H && column >= 0 && column < W;
        const float value = tap == taps ? 1
                            : inside    ? load_one(x, narrow, ((n * H + row) * W + column) * C + c)
                                        : 0;
        sum += value * load_one(dy, narrow, (r * Q + q) * C + c);
      }
    }
    sums[chunk * pitch + (tap == taps ? C * taps + c : c * taps + tap)] = sum;
  }
}

}  // namespace pragmanet::gpu
