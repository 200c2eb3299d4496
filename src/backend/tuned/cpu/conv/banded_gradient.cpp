#include "backend/tuned/cpu/conv/banded_gradient.hpp"

#include <algorithm>

namespace pragmanet::cpu {
namespace {

constexpr Index kMostBandChunks = 64, kFewestChunkBands = 4;

}  // namespace

BandedGradient::BandedGradient(const Tiles& tiles, const Conv& op)
    : tiles_(tiles),
      op_(op),
      taps_(patch_taps(op)),
      pitch_(round_up(op.filters, tiles.width)),
      sum_rows_(offsets({{std::ssize(taps_) + 1, pitch_}})),
      sums_size_(std::ssize(sum_rows_) * pitch_),
      sums_(workspace_.reserve<float>((kMostBandChunks + 1) * sums_size_)),
      band_(workspace_, kBandRows * pitch_) {}

/// Each chunk of bands has sums of its own, with the bias's in a last row.
void BandedGradient::run(const Call& call, Index bands, const MakeBand& make_band) const {
  const Tensors<float> t(call);
  const Index taps = std::ssize(taps_),
              chunks = std::min(kMostBandChunks, ceil_div(bands, kFewestChunkBands));
  float* const chunk_sums = array_at<float>(call.workspace, sums_);
  for_each_piece(chunks, [&](Index chunk, int thread) {
    float *sums = chunk_sums + chunk * sums_size_, *dy = band_.of(thread, call.workspace);
    std::fill_n(sums, sums_size_, 0.0F);
    if (pitch_ > op_.filters) std::fill_n(dy, kBandRows * pitch_, 0.0F);
    const Range own = Range{0, bands}.part(chunk, chunks);
    for (Index i = own.begin; i < own.end; ++i) {
      const auto [framed, corners, rows] = make_band(i, dy);
      tiles_.multiply({.a = {framed, taps_.data(), corners},
                       .b = {dy, pitch_, tiles_.width},
                       .c = sums,
                       .c_rows = sum_rows_.data(),
                       .rows = taps,
                       .columns = round_up(op_.filters, tiles_.width / 2),
                       .depth = rows,
                       .epilogue = {.add = true},
                       .is_cached = true});
      if (op_.bias) add_chunks(dy, rows, pitch_, op_.filters, {.add = true}, sums + sum_rows_.back());
    }
  });
  float* const total = chunk_sums + kMostBandChunks * sums_size_;
  for_each_range(taps + 1, chunks * pitch_, [&](Range rows) {
    for (Index row = rows.begin; row < rows.end; ++row) {
      add_chunks(chunk_sums + sum_rows_[row], chunks, sums_size_, op_.filters, {}, total + sum_rows_[row]);
      for (Index f = 0; f < op_.filters && (row < taps || op_.bias); ++f) {
        float& gradient = row < taps ? t.dw[f * taps + row] : t.db[f];
        gradient = (call.first_slice ? 0 : gradient) + total[sum_rows_[row] + f];
      }
    }
  });
}

}  // namespace pragmanet::cpu
