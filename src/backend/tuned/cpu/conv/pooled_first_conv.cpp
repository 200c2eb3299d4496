// A first layer of few channels, fused with its pooling. It has so little arithmetic that writing and reading
// its large activation would be the cost, so that exists only as a band of cells in the cache.
#include <algorithm>

#include "backend/tuned/cpu/conv/banded_gradient.hpp"
#include "backend/tuned/cpu/conv/cells.hpp"
#include "backend/tuned/cpu/gemm/product.hpp"
#include "backend/tuned/cpu/kernels.hpp"

namespace pragmanet::cpu {
namespace {

class PooledFirstConvKernel final : public OpKernel<Conv, const Tiles&> {
 public:
  PooledFirstConvKernel(const Tiles& tiles, const Conv& op, const Tiling& tiling, const Request& request)
      : OpKernel(tiles, op, request),
        frame_(frame_for_input(op)),
        grid_(op.output(), tiling, 2),
        cells_(tiling.count()),
        pixels_(tiling.pixels_of(2)),
        corners_(corners_by_cell(op, tiling)),
        taps_(patch_taps(op)),
        filter_taps_(offsets({{std::ssize(taps_), 1}})),
        filters_(offsets({{op.filters, std::ssize(taps_)}})),
        walk_(walk_of(taps_)),
        gradient_(tiles, op),
        wide_rows_(offsets({{kForwardRows, gradient_.pitch()}})),
        framed_(state_.reserve<float>(request.slice * frame_.outer.size())),
        argmaxes_(state_.reserve<Argmax>(request.slice * cells_ * op.filters)),
        panels_(workspace_.reserve<float>(std::ssize(taps_) * gradient_.pitch())),
        wide_(workspace_, kForwardRows * gradient_.pitch()) {}

  Needs needs() const override {
    return {.operations = 2,
            .state_bytes = state_.bytes(),
            .workspace_bytes = std::max(workspace_.bytes(), gradient_.workspace_bytes()),
            .backward_reads_inputs = false,
            .backward_reads_outputs = op_.activation != Activation::none};
  }

  void forward(const Call& call) override {
    const Tensors<float> t(call);
    const Index taps = std::ssize(taps_), bands = bands_of(kForwardRows);
    float* panels = array_at<float>(call.workspace, panels_);
    pack_panels({t.w, filter_taps_.data(), filters_.data()}, taps, op_.filters,
                {panels, engine_.width, taps});
    frame_images(frame_, call.samples, t.x, array_at<float>(call.state, framed_));
    const Range all{0, call.samples * bands};
    for_each_piece(ceil_div(all.size(), kPieceBands), [&](Index piece, int thread) {
      float* wide = wide_.of(thread, call.workspace);
      for (Index i = piece * kPieceBands; i < all.block(piece, kPieceBands).end; ++i) {
        const auto [patches, pooling] = band(call, i, kForwardRows, wide);
        engine_.multiply({.a = {patches.framed, patches.corners, taps_.data()},
                          .b = {panels, engine_.width, engine_.width * taps},
                          .c = wide,
                          .c_rows = wide_rows_.data(),
                          .rows = patches.rows,
                          .columns = op_.filters,
                          .depth = taps,
                          .is_cached = true,
                          .walk = walk_});
        engine_.pool_cells(pooling);
      }
    });
  }

  void weight_gradient(const Call& call) override {
    gradient_.run(call, call.samples * bands_of(BandedGradient::kBandRows), [&](Index i, float* wide) {
      const auto [patches, pooling] = band(call, i, BandedGradient::kBandRows, wide);
      engine_.unpool_cells(pooling);
      return patches;
    });
  }

 private:
  static constexpr Index kForwardRows = 96, kPieceBands = 16;

  /// In an image.
  Index bands_of(Index rows) const { return ceil_div(cells_, rows / pixels_); }

  std::pair<BandedGradient::Band, CellPooling> band(const Call& call, Index i, Index rows,
                                                    float* wide) const {
    const Tensors<float> t(call);
    const Index n = i / bands_of(rows);
    const Range own = Range{0, cells_}.block(i % bands_of(rows), rows / pixels_);
    return {{array_at<float>(call.state, framed_) + n * frame_.outer.size(), &corners_[own.begin * pixels_],
             own.size() * pixels_},
            {grid_.cells(),
             {n * cells_ + own.begin, n * cells_ + own.end},
             pixels_,
             wide,
             gradient_.pitch(),
             op_.filters,
             op_.filters,
             t.y,
             array_at<Argmax>(call.state, argmaxes_),
             t.dy,
             {.bias = t.b, .relu = activation_.relu, .slope = activation_.slope}}};
  }

  Epilogue activation_ = epilogue_for(op_.activation, nullptr);
  Frame frame_;
  CellGrid grid_;
  Index cells_, pixels_;  // Of an image, and of a cell.
  Offsets corners_, taps_, filter_taps_, filters_;
  Walk walk_;
  BandedGradient gradient_;
  Offsets wide_rows_;
  Arena state_, workspace_;
  Index framed_, argmaxes_, panels_;
  PerThread<float> wide_;
};

}  // namespace

std::unique_ptr<Kernel> plan_pooled_first_conv(const Tiles& tiles, const Conv& op, const MaxPool& pool,
                                               const Request& request) {
  const std::optional<Tiling> tiling = tiling_of(pool);
  if (!tiling || request.data_gradient() || op.input.channels > 4 || op.groups > 1 ||
      op.filters * op.filter().size() > 64 << 10 || !fits_an_epilogue(op.activation)) {
    return nullptr;
  }
  return std::make_unique<PooledFirstConvKernel>(tiles, op, *tiling, request);
}

}  // namespace pragmanet::cpu
