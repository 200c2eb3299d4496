// A convolution with a filter for each channel. Its groups would be products of one column, so all of them
// run at once instead, with the lanes along the channels. The weights are transposed to [taps][channels].
#include <algorithm>
#include <map>

#include "backend/tuned/cpu/kernels.hpp"

namespace pragmanet::cpu {
namespace {

/// A pixel that is written, along one axis. With `elements[i]` it reads pixel `base + offsets[i]`.
struct Reach {
  Index base;
  std::vector<Index> offsets, elements;
};

Reach reach_of(const Slide& slide, Index pixel, Index extent_read, bool backward) {
  Reach reach{backward ? pixel / slide.stride : pixel * slide.stride};
  for (Index element = 0; element < slide.size; ++element) {
    const Index ahead = pixel + slide.before - element * slide.dilation,
                read = backward ? ahead / slide.stride : slide.pixel(pixel, element);
    if (read < 0 || read >= extent_read || (backward && ahead % slide.stride != 0)) continue;
    reach.offsets.push_back(read - reach.base);
    reach.elements.push_back(element);
  }
  return reach;
}

/// The forward pass or the data gradient, with the rows that it writes cut into stretches. Taps that would
/// read the padding are left out, so no image is copied into a frame.
class Stretches {
 public:
  Stretches(const Conv& op, bool backward)
      : from_(backward ? op.output() : op.input),
        to_(backward ? op.input : op.output()),
        to_step_(backward ? op.window.width.stride : 1),
        from_step_(backward ? 1 : op.window.width.stride),
        window_(can_slide(op.window.width) ? op.window.width.size : 0),
        weight_step_(backward ? -op.filters : op.filters) {
    const std::vector<Columns> columns =
        window_ > 0 ? sliding_columns(op.window.width, backward) : like_columns(op.window.width, backward);
    per_row_ = std::ssize(columns);
    std::map<std::vector<std::vector<Index>>, Range> known;
    for (Index row = 0; row < rows(); ++row) {
      const Reach deep = reach_of(op.window.depth, row / to_.height, from_.depth, backward),
                  down = reach_of(op.window.height, row % to_.height, from_.height, backward);
      const auto last = [](const Reach& reach) {
        return reach.base + (reach.offsets.empty() ? 0 : std::ranges::max(reach.offsets));
      };
      unread_.push_back(place(from_, last(deep), last(down) + 1, 0));
      for (const auto& [across, pixels, inside] : columns) {
        const auto [taps, is_new] = known.try_emplace(
            {deep.offsets, deep.elements, down.offsets, down.elements, across.offsets, across.elements});
        if (is_new) taps->second = add_taps(op.window, deep, down, across);
        stretches_.push_back({place(from_, deep.base, down.base, across.base),
                              place(to_, 0, row, pixels.begin), pixels.size(), taps->second, inside});
      }
    }
  }

  Index rows() const { return to_.depth * to_.height; }
  Index row_size() const { return to_.width * to_.channels; }

  /// Runs a tile on some rows, counted through all images.
  void run(void (*tile)(const Stencil&), Range all_rows, const float* from, float* to, float* weights,
           const Epilogue& epilogue) const {
    const Index C = to_.channels;
    for (Index row = all_rows.begin; row < all_rows.end;) {
      const Index n = row / rows(), count = std::min(all_rows.end, (n + 1) * rows()) - row;
      tile({std::span(stretches_).subspan(row % rows() * per_row_, count * per_row_),
            taps_.data(),
            from_step_ * C,
            to_step_ * C,
            C,
            from + n * from_.size(),
            to + n * to_.size(),
            weights,
            epilogue,
            {from + n * from_.size() + unread_[row % rows()], ceil_div(from_.size(), to_.size())},
            window_,
            weight_step_});
      row += count;
    }
  }

 private:
  /// Where a stretch lies in any row.
  struct Columns {
    Reach across;  ///< Of its first pixel.
    Range pixels;  ///< The first, and how many follow it.
    Range inside;  ///< See `Stretch`.
  };

  static bool can_slide(const Slide& slide) {
    return slide.stride == 1 && slide.dilation == 1 &&
           (slide.size == 3 || slide.size == 5 || slide.size == 7);
  }

  /// Backwards, the window is mirrored.
  std::vector<Columns> sliding_columns(const Slide& slide, bool backward) const {
    std::vector<Columns> columns;
    const Index first_element = backward ? slide.size - 1 : 0;
    for (Index i = 0; i < ceil_div(to_.width, kSlidingStretch); ++i) {
      const Range pixels = Range{0, to_.width}.block(i, kSlidingStretch);
      const Index base = pixels.begin + (backward ? slide.before - first_element : -slide.before);
      columns.push_back({{base, {0}, {first_element}},
                         pixels,
                         {-base, std::min(from_.width - base, pixels.size() + slide.size - 1)}});
    }
    return columns;
  }

  /// Neighbours that meet the same elements go together.
  std::vector<Columns> like_columns(const Slide& slide, bool backward) const {
    std::vector<Columns> columns;
    for (Index phase = 0; phase < to_step_; ++phase) {
      for (Index column = phase; column < to_.width; column += to_step_) {
        Reach reach = reach_of(slide, column, from_.width, backward);
        const bool goes_on = column > phase && columns.back().across.elements == reach.elements &&
                             columns.back().pixels.size() < kLongestStretch;
        if (!goes_on) columns.push_back({std::move(reach), {column, column}, {}});
        ++columns.back().pixels.end;
      }
    }
    return columns;
  }

  static Index place(const Shape& shape, Index plane, Index row, Index column) {
    return ((plane * shape.height + row) * shape.width + column) * shape.channels;
  }

  Range add_taps(const Window& window, const Reach& deep, const Reach& down, const Reach& across) {
    const Index first = std::ssize(taps_);
    for (std::size_t k = 0; k < deep.offsets.size(); ++k) {
      for (std::size_t i = 0; i < down.offsets.size(); ++i) {
        for (std::size_t j = 0; j < across.offsets.size(); ++j) {
          taps_.push_back(
              {place(from_, deep.offsets[k], down.offsets[i], across.offsets[j]),
               place(window.shape(from_.channels), deep.elements[k], down.elements[i], across.elements[j])});
        }
      }
    }
    return {first, std::ssize(taps_)};
  }

  Shape from_, to_;
  Index to_step_, from_step_;   // In pixels.
  Index window_, weight_step_;  // See `Stencil`.
  Index per_row_ = 0;
  std::vector<Index> unread_;  // For each row, where the rows start that only later ones read.
  std::vector<Stretch> stretches_;
  std::vector<Stretch::Tap> taps_;
};

/// Its state is the transposed weights.
class DepthwiseKernel final : public ConvForward {
 public:
  DepthwiseKernel(const Tiles& tiles, const Conv& op, const Request& request)
      : ConvForward(tiles, op, request), forward_(op, false) {
    if (request.data_gradient()) backward_.emplace(op, true);
  }

  Needs needs() const override {
    const Index sums = request_.weight_gradient ? (chunks_for(request_.slice) + 1) * weights_ : 0;
    return {.state_bytes = bytes_of<float>(weights_),
            .workspace_bytes = std::max(bytes_of<float>(sums), bias_scratch_bytes()),
            .backward_reads_outputs = op_.activation != Activation::none,
            .state_lasts = !request_.backward()};
  }

  void convolve(const Call& call, const Epilogue& epilogue) override {
    const Tensors<float> t(call);
    float* transposed = array_at<float>(call.state, 0);
    for (Index tap = 0; tap < taps_ && (request_.backward() || !call.same_weights); ++tap) {
      for (Index c = 0; c < op_.filters; ++c) transposed[tap * op_.filters + c] = t.w[c * taps_ + tap];
    }
    apply(forward_, call, t.x, t.y, epilogue);
  }

  /// Each chunk of rows has sums of its own.
  void weight_gradient(const Call& call) override {
    const Tensors<float> t(call);
    const Index chunks = chunks_for(call.samples);
    float *sums = array_at<float>(call.workspace, 0), *total = sums + chunks * weights_;
    for_each_piece(chunks, [&](Index chunk, int) {
      std::fill_n(sums + chunk * weights_, weights_, 0.0F);
      forward_.run(engine_.stencil_gradient, Range{0, call.samples * forward_.rows()}.part(chunk, chunks),
                   t.x, t.dy, sums + chunk * weights_, {});
    });
    sum_chunks(engine_, sums, chunks, weights_, weights_, total, false);
    for (Index c = 0; c < op_.filters; ++c) {
      write_or_add(!call.first_slice, taps_, t.dw + c * taps_,
                   [&](Index tap) { return total[tap * op_.filters + c]; });
    }
    bias_gradient(call);
  }

  void data_gradient(const Call& call) override {
    const Tensors<float> t(call);
    apply(backward_.value(), call, t.dy, t.dx, {.add = add_});
  }

 private:
  Index chunks_for(Index samples) const {
    constexpr Index kFewestPixels = 128;
    return chunks_within(
        std::min(samples * forward_.rows(), samples * op_.output().pixels() / kFewestPixels));
  }

  void apply(const Stretches& stretches, const Call& call, const float* from, float* to,
             Epilogue epilogue) const {
    epilogue.streams =
        !epilogue.add &&
        should_stream(call.samples * stretches.rows() * stretches.row_size() / op_.filters, op_.filters);
    for_each_range(call.samples * stretches.rows(), stretches.row_size(), [&](Range rows) {
      stretches.run(engine_.apply_stencil, rows, from, to, array_at<float>(call.state, 0), epilogue);
    });
  }

  Index taps_ = op_.filter().size(), weights_ = taps_ * op_.filters;
  Stretches forward_;
  std::optional<Stretches> backward_;
};

}  // namespace

std::unique_ptr<ConvForward> plan_depthwise_conv(const Tiles& tiles, const Conv& op, const Request& request) {
  return op.is_depthwise() ? std::make_unique<DepthwiseKernel>(tiles, op, request) : nullptr;
}

}  // namespace pragmanet::cpu
