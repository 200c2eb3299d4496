#include "backend/tuned/cpu/conv/sparse_gradient.hpp"

#include <algorithm>
#include <limits>
#include <span>

namespace pragmanet::cpu {
namespace {

constexpr Index kShortestFilterRow = 24;     // Floats; a shorter one doesn't repay an entry's overhead.
constexpr Index kBandRows = 256;             // Their patches stay in the cache while each filter visits them.
constexpr Index kListPitch = kBandRows + 8;  // No power of two, or the lists would share cache sets.
constexpr Index kSparsePieces = 192;
constexpr Index kFewestChunkImages = 2;
constexpr Index kSumsBudget = 4 << 20;  // Floats, over all chunks.

}  // namespace

bool SparseGradient::suits(const Conv& op) {
  const Index largest_index =
      std::max({op.window.padded(op.input).size(), op.output().size(), op.filters * kListPitch});
  return op.input.depth == 1 && op.window.depth == Slide{} && op.window.height.dilation == 1 &&
         op.window.width.dilation == 1 && op.groups == 1 &&
         op.window.width.size * op.input.channels >= kShortestFilterRow &&
         largest_index <= std::numeric_limits<std::int32_t>::max();
}

SparseGradient::SparseGradient(const Tiles& tiles, const Conv& op, const Request& request, Offsets corners,
                               Index capacity)
    : tiles_(tiles),
      op_(op),
      adds_(request.input_gradient == Write::add),
      frame_(frame_for_input(op)),
      corners_(std::move(corners)),
      rows_(std::ssize(corners_)),
      taps_(op.filter().size()),
      filter_row_(op.window.width.size * op.input.channels),
      capacity_(capacity),
      sums_size_(op.filters * (taps_ + 1)),
      most_chunks_(std::clamp<Index>(kSumsBudget / sums_size_, 1, kSparsePieces)),
      filter_starts_(offsets({{op.filters, taps_}})) {
  for (Index f = 0; f < op.filters; ++f) list_starts_.push_back(static_cast<std::int32_t>(f * kListPitch));
  entries_ = workspace_.reserve<SparseEntry>(request.slice * (capacity_ + op.filters));
  starts_ = workspace_.reserve<std::int32_t>(request.slice * (rows_ + 1));
  sums_ = workspace_.reserve<float>(most_chunks_ * sums_size_);
  lists_ = PerThread<SparseEntry>(workspace_, op.filters * kListPitch);
  list_ends_ = PerThread<std::int32_t>(workspace_, op.filters);
  framed_ = PerThread<float>(workspace_, frame_.outer.size());
}

bool SparseGradient::list(const Call& call, Index n, const float* gradient, const float* relu_output) const {
  return tiles_.compact(
      {gradient, relu_output, rows_, op_.filters, entries(call, n), capacity_, starts(call, n)});
}

Effort SparseGradient::effort(const Call& call) const {
  Index listed = 0;
  for (Index n = 0; n < call.samples; ++n) listed += starts(call, n)[rows_];
  return {Shortcut::sparse, 1.0 * listed / call.samples / op_.output().size()};
}

/// dw[filter] += value * patch(row). A piece is a chunk of images and a group of filters. Groups repeat some
/// work, and so are only for filters too large to have many chunks.
void SparseGradient::weight_gradient(const Call& call) const {
  const Tensors<float> t(call);
  const Index chunks = chunks_within(std::min(most_chunks_, ceil_div(call.samples, kFewestChunkImages)));
  const Index groups = std::min(kSparsePieces / chunks, ceil_div(op_.filters, 64)),
              weights = op_.filters * taps_;
  float* const chunk_sums = array_at<float>(call.workspace, sums_);
  for_each_piece(chunks * groups, [&](Index piece, int thread) {
    const Range images = Range{0, call.samples}.part(piece / groups, chunks);
    const Range filters = Range{0, op_.filters}.part(piece % groups, groups);
    float* dw = chunk_sums + piece / groups * sums_size_;
    float* db = dw + weights;
    std::fill_n(dw + filters.begin * taps_, filters.size() * taps_, 0.0F);
    std::fill_n(db + filters.begin, filters.size(), 0.0F);
    for (Index n = images.begin; n < images.end; ++n) {
      frame_rows(frame_, {0, frame_.outer.height}, t.x + n * op_.input.size(),
                 framed_.of(thread, call.workspace));
      for (Index band = 0; band < ceil_div(rows_, kBandRows); ++band)
        add_band(call, thread, n, Range{0, rows_}.block(band, kBandRows), filters, dw, db);
    }
  });
  sum_chunks(tiles_, chunk_sums, chunks, sums_size_, weights, t.dw, !call.first_slice);
  if (op_.bias)
    sum_chunks(tiles_, chunk_sums + weights, chunks, sums_size_, op_.filters, t.db, !call.first_slice);
}

/// Sorts a band's non-zeros into a list of (patch corner, value) for each filter, and adds them up.
void SparseGradient::add_band(const Call& call, int thread, Index n, Range band, Range filters, float* dw,
                              float* db) const {
  SparseEntry* lists = lists_.of(thread, call.workspace);
  std::int32_t* ends = list_ends_.of(thread, call.workspace);
  std::ranges::copy(list_starts_, ends);
  const SparseEntry* by_row = entries(call, n);
  const std::int32_t* first = starts(call, n);
  for (Index row = band.begin; row < band.end; ++row) {
    const auto corner = static_cast<std::int32_t>(corners_[row]);
    for (const auto [filter, value] : std::span(by_row + first[row], by_row + first[row + 1])) {
      if (filter < filters.begin || filter >= filters.end) continue;
      lists[ends[filter]++] = {corner, value};
      db[filter] += value;
    }
  }
  for (Index i = 0; i < op_.window.height.size; ++i) {
    tiles_.multiply_sparse({.entries = lists,
                            .begin = list_starts_.data() + filters.begin,
                            .end = ends + filters.begin,
                            .b = framed_.of(thread, call.workspace) + i * frame_.row_stride(),
                            .c = dw + i * filter_row_,
                            .c_rows = filter_starts_.data() + filters.begin,
                            .rows = filters.size(),
                            .columns = filter_row_});
  }
}

/// patch(row) += value * w[filter], in a framed image whose border is then dropped.
void SparseGradient::data_gradient(const Call& call) const {
  const Tensors<float> t(call);
  const Index row_size = op_.input.width * op_.input.channels;
  for_each_piece(call.samples, [&](Index n, int thread) {
    float* framed = framed_.of(thread, call.workspace);
    std::fill_n(framed, frame_.outer.size(), 0.0F);
    for (Index i = 0; i < op_.window.height.size; ++i) {
      tiles_.multiply_sparse({.entries = entries(call, n),
                              .begin = starts(call, n),
                              .end = starts(call, n) + 1,
                              .b = t.w + i * filter_row_,
                              .b_stride = taps_,
                              .c = framed + i * frame_.row_stride(),
                              .c_rows = corners_.data(),
                              .rows = rows_,
                              .columns = filter_row_});
    }
    for (Index row = 0; row < op_.input.height; ++row) {
      tiles_.add_chunks(framed + frame_.row_start(0, row), 1, 0, row_size, {.add = adds_},
                        t.dx + n * op_.input.size() + row * row_size);
    }
  });
}

}  // namespace pragmanet::cpu
