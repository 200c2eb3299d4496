// The backward passes of a convolution behind max pooling. Only a window's winner gets a gradient, and ReLU
// removes more, so these compute the same sums without their zeros. A slice with too many non-zeros in any
// image takes the dense passes instead.
#include <algorithm>
#include <atomic>
#include <limits>

#include "backend/tuned/cpu/conv.hpp"
#include "backend/tuned/cpu/kernels.hpp"

namespace pragmanet::cpu {
namespace {

constexpr double kDensest = 0.4;
constexpr Index kShortestFilterRow = 24;  // Floats; a shorter one doesn't repay an entry's overhead.
constexpr Index kBandPixels = 256;        // Their patches stay in the cache while each filter visits them.
constexpr Index kListPitch = kBandPixels + 8;  // No power of two, or the lists would share cache sets.
constexpr Index kWantedPieces = 32;
constexpr Index kSumsBudget = 2 << 20;  // Floats, over all chunks.

class SparseConvKernel final : public ConvKernel {
 public:
  SparseConvKernel(const Tiles& tiles, const Conv& op, const Request& request)
      : ConvKernel(tiles, op, request),
        pixels_(op.output().pixels()),
        taps_(op.filter().size()),
        filter_row_(op.window.width.size * op.input.channels),
        capacity_(static_cast<Index>(kDensest * op.output().size())),
        sums_size_(op.filters * (taps_ + 1)),
        most_chunks_(std::clamp<Index>(kSumsBudget / sums_size_, 1, kWantedPieces)),
        corners_(patch_corners(op, 1)),
        filter_starts_(offsets({{op.filters, taps_}})) {
    for (Index f = 0; f < op.filters; ++f) list_starts_.push_back(static_cast<std::int32_t>(f * kListPitch));
    entries_ = workspace_.reserve<SparseEntry>(request.slice * (capacity_ + op.filters));
    starts_ = workspace_.reserve<std::int32_t>(request.slice * (pixels_ + 1));
    sums_ = workspace_.reserve<float>(most_chunks_ * sums_size_);
    lists_ = PerThread<SparseEntry>(workspace_, op.filters * kListPitch);
    list_ends_ = PerThread<std::int32_t>(workspace_, op.filters);
    framed_dx_ = PerThread<float>(workspace_, input_frame_.outer.size());
  }

  Needs needs() const override {
    Needs needs = ConvKernel::needs();
    needs.workspace_bytes = std::max(needs.workspace_bytes, workspace_.bytes());
    return needs;
  }

  Shortcut shortcut() const override { return sparse_ ? Shortcut::sparse : Shortcut::none; }

  void forward(const Call& call) override {
    sparse_ = false;
    ConvKernel::forward(call);
  }

  void begin_backward(const Call& call) override {
    const Tensors<float> t(call);
    const Index size = op_.output().size();
    std::atomic<bool> fits = true;
    for_each_piece(call.samples, [&](Index n, int) {
      const float* gate = op_.activation.kind == Activation::Kind::relu ? t.y + n * size : nullptr;
      if (fits && !tiles_.compact({t.dy + n * size, gate, pixels_, op_.filters, entries(call, n), capacity_,
                                   starts(call, n)})) {
        fits = false;
      }
    });
    sparse_ = fits;
    if (!sparse_) ConvKernel::begin_backward(call);
  }

  /// dw[filter] += value * patch(pixel). A piece is a chunk of images and a group of filters.
  void weight_gradient(const Call& call) override {
    if (!sparse_) return ConvKernel::weight_gradient(call);
    const Index chunks = std::min(most_chunks_, call.samples);
    const Index groups = std::min(kWantedPieces / chunks, op_.filters);
    const Index weights = op_.filters * taps_;
    float* const chunk_sums = array_at<float>(call.workspace, sums_);

    for_each_piece(chunks * groups, [&](Index piece, int thread) {
      const Range images = Range{0, call.samples}.part(piece / groups, chunks);
      const Range filters = Range{0, op_.filters}.part(piece % groups, groups);
      float* dw = chunk_sums + piece / groups * sums_size_;
      float* db = dw + weights;
      std::fill_n(dw + filters.begin * taps_, filters.size() * taps_, 0.0F);
      std::fill_n(db + filters.begin, filters.size(), 0.0F);
      for (Index n = images.begin; n < images.end; ++n) {
        for (Index band = 0; band < ceil_div(pixels_, kBandPixels); ++band) {
          add_band(call, thread, n, Range{0, pixels_}.block(band, kBandPixels), filters, dw, db);
        }
      }
    });

    const Tensors<float> t(call);
    const Epilogue epilogue{.add = !call.first_slice};
    for_each_range(op_.filters, chunks * taps_, [&](Range filters) {
      const Index first = filters.begin * taps_;
      add_chunks(chunk_sums + first, chunks, sums_size_, filters.size() * taps_, epilogue, t.dw + first);
      if (op_.bias)
        add_chunks(chunk_sums + weights + filters.begin, chunks, sums_size_, filters.size(), epilogue,
                   t.db + filters.begin);
    });
  }

  /// patch(pixel) += value * w[filter], in a framed image whose border is then dropped.
  void data_gradient(const Call& call) override {
    if (!sparse_) return ConvKernel::data_gradient(call);
    const Tensors<float> t(call);
    const Index row_size = op_.input.width * op_.input.channels;
    const Epilogue epilogue{.add = request_.input_gradient == Write::add};
    for_each_piece(call.samples, [&](Index n, int thread) {
      float* framed = framed_dx_.of(thread, call.workspace);
      std::fill_n(framed, input_frame_.outer.size(), 0.0F);
      for (Index i = 0; i < op_.window.height.size; ++i) {
        tiles_.multiply_sparse({.entries = entries(call, n),
                                .begin = starts(call, n),
                                .end = starts(call, n) + 1,
                                .b = t.w + i * filter_row_,
                                .b_stride = taps_,
                                .c = framed + i * input_frame_.row_stride(),
                                .c_rows = corners_.data(),
                                .rows = pixels_,
                                .columns = filter_row_});
      }
      for (Index row = 0; row < op_.input.height; ++row) {
        add_chunks(framed + input_frame_.row_start(0, row), 1, 0, row_size, epilogue,
                   t.dx + n * op_.input.size() + row * row_size);
      }
    });
  }

 private:
  /// Image n's non-zeros as (filter, value); those of pixel p begin at starts[p].
  SparseEntry* entries(const Call& call, Index n) const {
    return array_at<SparseEntry>(call.workspace, entries_) + n * (capacity_ + op_.filters);
  }
  std::int32_t* starts(const Call& call, Index n) const {
    return array_at<std::int32_t>(call.workspace, starts_) + n * (pixels_ + 1);
  }

  /// Sorts a band's non-zeros into a list of (patch corner, value) for each filter, and adds them up.
  void add_band(const Call& call, int thread, Index n, Range band, Range filters, float* dw,
                float* db) const {
    SparseEntry* lists = lists_.of(thread, call.workspace);
    std::int32_t* ends = list_ends_.of(thread, call.workspace);
    std::ranges::copy(list_starts_, ends);
    const SparseEntry* by_pixel = entries(call, n);
    const std::int32_t* first = starts(call, n);
    for (Index pixel = band.begin; pixel < band.end; ++pixel) {
      const auto corner = static_cast<std::int32_t>(corners_[pixel]);
      for (const auto [filter, value] : std::span(by_pixel + first[pixel], by_pixel + first[pixel + 1])) {
        if (filter < filters.begin || filter >= filters.end) continue;
        lists[ends[filter]++] = {corner, value};
        db[filter] += value;
      }
    }
    const float* image = framed_input(call) + n * input_frame_.outer.size();
    for (Index i = 0; i < op_.window.height.size; ++i) {
      tiles_.multiply_sparse({.entries = lists,
                              .begin = list_starts_.data() + filters.begin,
                              .end = ends + filters.begin,
                              .b = image + i * input_frame_.row_stride(),
                              .c = dw + i * filter_row_,
                              .c_rows = filter_starts_.data() + filters.begin,
                              .rows = filters.size(),
                              .columns = filter_row_});
    }
  }

  Index pixels_, taps_, filter_row_;
  Index capacity_;   // Non-zeros of an image.
  Index sums_size_;  // A chunk's dw, then its db.
  Index most_chunks_;
  Offsets corners_, filter_starts_;
  std::vector<std::int32_t> list_starts_;

  Arena workspace_;
  Index entries_ = 0, starts_ = 0, sums_ = 0;
  PerThread<SparseEntry> lists_;
  PerThread<std::int32_t> list_ends_;
  PerThread<float> framed_dx_;
  bool sparse_ = false;  // Of the current slice.
};

}  // namespace

std::unique_ptr<Kernel> plan_sparse_conv(const Tiles& tiles, const Conv& op, const Request& request) {
  const Index largest_index =
      std::max({op.window.padded(op.input).size(), op.output().size(), op.filters * kListPitch});
  const bool plain = op.input.depth == 1 && op.window.depth == Slide{} && op.window.height.dilation == 1 &&
                     op.window.width.dilation == 1 && op.groups == 1 && op.activation.is_plain();
  if (!request.backward() || !plain || op.window.width.size * op.input.channels < kShortestFilterRow ||
      largest_index > std::numeric_limits<std::int32_t>::max()) {
    return nullptr;
  }
  return std::make_unique<SparseConvKernel>(tiles, op, request);
}

}  // namespace pragmanet::cpu
