// Batch norm's four sweeps, which take in the activation or the sum that follows.
#include <algorithm>

#include "backend/tuned/cpu/kernels.hpp"
#include "backend/tuned/cpu/layers/tail.hpp"

namespace pragmanet::cpu {
namespace {

class NormKernel final : public loops::BatchNormKernel<float> {
 public:
  NormKernel(const Tiles& tiles, const BatchNorm& op, const Request& request, const Tail& tail)
      : BatchNormKernel(host_device().id, op, request,
                        {[pixels = op.input.pixels()](Index samples) {
                           return chunks_within(samples * pixels / kFewestRows);
                         },
                         sweep_of(Of::sum_values), sweep_of(Of::normalise), sweep_of(Of::sum_gradients),
                         sweep_of(Of::data_gradient)}),
        tiles_(tiles),
        tail_(tail) {}

  Needs needs() const override {
    Needs needs = BatchNormKernel::needs();
    needs.operations += tail_.operations;
    needs.backward_reads_outputs = tail_.joins && tail_.has_relu();
    return needs;
  }

  void forward(const Call& call) override {
    joined_ = tail_.joins ? call.input(1) : nullptr;
    BatchNormKernel::forward(call);
  }

  /// The joined tensor's gradient is written here, before the input's, which may be the same.
  void begin_backward(const Call& call) override {
    const Tensors<float> t(call);
    float* other = tail_.joins && request_.joined_gradient != Write::skip ? call.input_gradient(1) : nullptr;
    const bool adds = request_.joined_gradient == Write::add;
    also_ = adds ? other : nullptr;
    passed_ = other && !adds ? other : tail_.joins && tail_.has_relu() ? t.dy : nullptr;
    BatchNormKernel::begin_backward(call);
  }

  void data_gradient(const Call& call) override {
    if (request_.input_gradient != Write::skip) BatchNormKernel::data_gradient(call);
  }

 private:
  using Of = NormSweep::Of;
  using Pass = loops::NormPass<float>;

  static constexpr Index kFewestRows = 64;

  std::function<void(const Pass&)> sweep_of(Of what) {
    return [this, what](const Pass& pass) { sweep(what, pass); };
  }

  void sweep(Of what, Pass pass) const {
    pass.relu = tail_.has_relu();
    const auto run = [&](Range rows, float* sums) {
      tiles_.sweep_norm({what, pass, tail_.gate, joined_, passed_, also_,
                         should_stream(pass.rows, pass.channels), rows, sums});
    };
    if (what == Of::normalise || what == Of::data_gradient)
      return for_each_range(pass.rows, pass.channels, [&](Range rows) { run(rows, nullptr); });
    for_each_piece(pass.chunks, [&](Index chunk, int) {
      float* sums = pass.sums + 2 * chunk * pass.channels;
      std::fill_n(sums, 2 * pass.channels, 0.0F);
      run(Range{0, pass.rows}.part(chunk, pass.chunks), sums);
    });
  }

  const Tiles& tiles_;
  Tail tail_;
  const float* joined_ = nullptr;  // These are of the current slice.
  float *passed_ = nullptr, *also_ = nullptr;
};

}  // namespace

std::unique_ptr<Kernel> plan_batch_norm(const Tiles& tiles, std::span<const Operation> run,
                                        const Request& request) {
  const auto& op = std::get<BatchNorm>(run.front());
  return std::make_unique<NormKernel>(
      tiles, op, request, Tail::after(op.relu, run.subspan(1, request.fuse ? run.size() - 1 : 0)));
}

}  // namespace pragmanet::cpu
