// Average pooling, a pixel's channels at a time.
#include <algorithm>

#include "backend/tuned/cpu/kernels.hpp"
#include "backend/tuned/cpu/parallel.hpp"
#include "backend/tuned/cpu/sweeps.hpp"

namespace pragmanet::cpu {
namespace {

/// For each pixel of the tensor that is written, along one axis: which of the other's feed it, and by how
/// much.
struct Term {
  Index pixel;
  float weight;
};
using Terms = std::vector<std::vector<Term>>;

Terms terms_along(const Slide& slide, Index extent, bool counts_padding, bool backward) {
  Terms terms(backward ? extent : slide.positions(extent));
  for (Index position = 0; position < slide.positions(extent); ++position) {
    const float weight = 1.0F / slide.elements_on(position, extent, counts_padding);
    for (Index element = 0; element < slide.size; ++element) {
      const Index pixel = slide.pixel(position, element);
      if (pixel >= 0 && pixel < extent)
        terms[backward ? pixel : position].push_back({backward ? position : pixel, weight});
    }
  }
  return terms;
}

/// Either pass.
class Averaging {
 public:
  Averaging(const AveragePool& op, bool backward)
      : from_(backward ? op.output() : op.input),
        to_(backward ? op.input : op.output()),
        deep_(terms_along(op.window.depth, op.input.depth, op.counts_padding, backward)),
        down_(terms_along(op.window.height, op.input.height, op.counts_padding, backward)),
        across_(terms_along(op.window.width, op.input.width, op.counts_padding, backward)) {}

  void run(const Tiles& tiles, Index samples, const float* from, float* to, bool add) const {
    const Index C = to_.channels, row_size = to_.width * C;
    for_each_range(
        tiles, samples * to_.depth * to_.height, std::max(row_size, from_.width * C), [&](Range rows) {
          for (Index row = rows.begin; row < rows.end; ++row) {
            const Index n = row / to_.height / to_.depth;
            if (!add) std::fill_n(to + row * row_size, row_size, 0.0F);
            for (const Term& plane : deep_[row / to_.height % to_.depth]) {
              for (const Term& line : down_[row % to_.height]) {
                const float* source =
                    from + ((n * from_.depth + plane.pixel) * from_.height + line.pixel) * from_.width * C;
                for (Index q = 0; q < to_.width; ++q) {
                  for (const Term& column : across_[q])
                    add_scaled(C, plane.weight * line.weight * column.weight, source + column.pixel * C,
                               to + row * row_size + q * C);
                }
              }
            }
          }
        });
  }

 private:
  Shape from_, to_;
  Terms deep_, down_, across_;
};

class AverageKernel final : public OpKernel<AveragePool, const Tiles&> {
 public:
  using OpKernel::OpKernel;

  void forward(const Call& call) override {
    forward_.run(engine_, call.samples, Tensors<float>(call).x, Tensors<float>(call).y, false);
  }
  void data_gradient(const Call& call) override {
    backward_.run(engine_, call.samples, Tensors<float>(call).dy, Tensors<float>(call).dx, add_);
  }

 private:
  Averaging forward_{op_, false}, backward_{op_, true};
};

}  // namespace

std::unique_ptr<Kernel> plan_kernel(const Tiles& tiles, const AveragePool& op, const Request& request) {
  return std::make_unique<AverageKernel>(tiles, op, request);
}

}  // namespace pragmanet::cpu
