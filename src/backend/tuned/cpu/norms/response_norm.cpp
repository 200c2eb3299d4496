// Global response norm's sweeps over the pixels, a row of channels at a time.
#include "backend/tuned/cpu/kernels.hpp"

namespace pragmanet::cpu {
namespace {

using Pass = loops::ResponsePass<float>;

/// A piece is some channels of a sample. Short runs of pixels are summed first, which keeps the rounding
/// small.
void sum_pixels(const Tiles& tiles, const Pass& pass) {
  constexpr Index kWidest = 512, kRun = 64;
  const Index C = pass.channels, wanted = ceil_div(pieces_for_threads(), pass.samples),
              width =
                  std::min(kWidest, round_up(ceil_div(C, std::max(wanted, ceil_div(C, kWidest))), 4 * kLine)),
              blocks = ceil_div(C, width);
  for_each_piece(pass.samples * blocks, [&](Index piece, int) {
    vectorised(tiles, [&] {
      const Range channels = Range{0, C}.block(piece % blocks, width);
      const Index n = piece / blocks, count = channels.size(), own = n * C + channels.begin;
      float products[kWidest] = {}, sums[kWidest] = {};
      for (Index p = 0; p < pass.pixels; ++p) {
        const Index at = (n * pass.pixels + p) * C + channels.begin;
        const float *x = pass.x + at, *other = pass.dy ? pass.dy + at : x;
        write_or_add(p % kRun > 0, count, products, [=](Index c) { return other[c] * x[c]; });
        if (pass.dy) write_or_add(p % kRun > 0, count, sums, [=](Index c) { return other[c]; });
        if ((p + 1) % kRun > 0 && p + 1 < pass.pixels) continue;
        write_or_add(p >= kRun, count, (pass.dy ? pass.moments : pass.squares) + own,
                     [&](Index c) { return products[c]; });
        if (pass.dy) write_or_add(p >= kRun, count, pass.sums + own, [&](Index c) { return sums[c]; });
      }
    });
  });
}

void apply(const Tiles& tiles, const Pass& pass) {
  const Index C = pass.channels;
  for_each_range(tiles, pass.samples * pass.pixels, C, [&](Range rows) {
    for (Index row = rows.begin; row < rows.end; ++row) {
      const Index own = row / pass.pixels * C;
      const float *x = pass.x + row * C, *w = pass.w, *responses = pass.responses + own;
      if (pass.dy) {
        write_or_add(pass.add, C, pass.out + row * C,
                     [=, dy = pass.dy + row * C, slopes = pass.slopes + own](Index c) {
                       return dy[c] * (1 + w[c] * responses[c]) + x[c] * slopes[c];
                     });
      } else {
        write_or_add(false, C, pass.out + row * C,
                     [=, b = pass.b](Index c) { return x[c] * (1 + w[c] * responses[c]) + b[c]; });
      }
    }
  });
}

}  // namespace

std::unique_ptr<Kernel> plan_kernel(const Tiles& tiles, const ResponseNorm& op, const Request& request) {
  using Tuned = loops::ResponseNormKernel<float>;
  const int host = host_device().id;
  return std::make_unique<Tuned>(
      host, op, request,
      Tuned::Steps{std::bind_front(sum_pixels, std::cref(tiles)),
                   std::bind_front(loops::respond<float>, host), std::bind_front(apply, std::cref(tiles))});
}

}  // namespace pragmanet::cpu
