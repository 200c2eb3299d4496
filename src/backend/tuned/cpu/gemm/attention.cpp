// A thread takes a head, and its queries in blocks. A block's scores exist only in the cache, and the
// backward pass makes them again.
#include <cmath>

#include "backend/tuned/cpu/gemm/small_product.hpp"
#include "backend/tuned/cpu/kernels.hpp"

namespace pragmanet::cpu {
namespace {

/// Its state is the logarithm of each softmax's sum.
class AttentionKernel final : public OpKernel<Attention, const Tiles&> {
 public:
  AttentionKernel(const Tiles& tiles, const Attention& op, const Request& request)
      : OpKernel(tiles, op, request),
        products_(tiles, std::max({kQueries, keys_, depth_, values_}),
                  {1, pitch_, op.input.channels, v_pitch_, op.value_channels}),
        scores_(workspace_, 2 * kQueries * pitch_),
        packed_(workspace_, 4 * panels_) {}

  Needs needs() const override {
    return {.state_bytes = bytes_of<float>(request_.slice * op_.input.pixels() * op_.heads),
            .workspace_bytes = workspace_.bytes()};
  }

  void forward(const Call& call) override {
    const AttentionOperands<float> t(op_, request_, call);
    for_each_piece(call.samples * heads_, [&](Index g, int thread) {
      const Head head = head_at(g, 0);
      float *scores = scores_.of(thread, call.workspace), *keys = packed_.of(thread, call.workspace),
            *values = keys + panels_;
      products_.pack(Strided{t.values[1] + head.k, op_.input.channels, 1}.transposed(), depth_, keys_, keys);
      products_.pack({t.values[2] + head.v, v_pitch_, 1}, keys_, values_, values);
      for (Index first = 0; first < queries_; first += kQueries) {
        const Index rows = std::min(kQueries, queries_ - first);
        score(t, head_at(g, first), rows, keys, scores);
        vectorised(engine_, [&] {
          for (Index i = 0; i < rows; ++i) {
            float *row = scores + i * pitch_, top = engine_.largest(keys_, row);
            const float sum = engine_.exponentials(keys_, top, row), share = 1 / sum;
            write_or_add(false, keys_, row, [=](Index j) { return row[j] * share; });
            array_at<float>(call.state, 0)[g * queries_ + first + i] = top + std::log(sum);
          }
        });
        products_.multiply({scores, pitch_, 1}, values, rows, values_, keys_,
                           Tensors<float>(call).y + head_at(g, first).y, op_.value_channels, false);
      }
    });
  }

  /// Heads that share a bias are one piece. Each gradient is complete before the next starts, if they could
  /// be one tensor.
  void data_gradient(const Call& call) override {
    const AttentionOperands<float> all(op_, request_, call);
    const auto& wanted = all.gradients;
    const bool aliased = wanted[1] && (wanted[0] == wanted[1] || wanted[1] == wanted[2]);
    const int turns = aliased || (wanted[0] && wanted[0] == wanted[2]) ? 4 : 1;
    for (int turn = 0; turn < turns; ++turn) {
      AttentionOperands<float> t = all;
      for (int of = 0; of < turns; ++of) t.gradients[of] = of == turn ? t.gradients[of] : nullptr;
      const Index groups = t.gradients[3] ? op_.period : heads_;
      for_each_piece(call.samples * groups, [&](Index piece, int thread) {
        for (Index own = piece % groups; own < heads_; own += groups)
          backward(call, t, piece / groups * heads_ + own, own >= groups, thread);
      });
    }
  }

 private:
  static constexpr Index kQueries = 72;

  /// Where a head's queries from some first one on start, and its keys, values, results and bias.
  struct Head {
    Index q, k, v, y, bias;
  };

  Head head_at(Index g, Index query) const {
    const Index H = op_.heads;
    return {loops::head_place(g, H, query, queries_, op_.input.channels, depth_),
            loops::head_place(g, H, 0, keys_, op_.input.channels, depth_),
            loops::head_place(g, H, 0, keys_, v_pitch_, values_),
            loops::head_place(g, H, query, queries_, op_.value_channels, values_),
            op_.period > 0 ? ((g / heads_ * op_.period + g % op_.period) * queries_ + query) * keys_ : 0};
  }

  void score(const AttentionOperands<float>& t, const Head& head, Index rows, const float* keys,
             float* scores) const {
    products_.multiply({t.values[0] + head.q, op_.input.channels, 1}, keys, rows,
                       round_up(keys_, engine_.lanes), depth_, scores, pitch_, false);
    vectorised(engine_, [&, scale = static_cast<float>(op_.scale)] {
      for (Index i = 0; i < rows; ++i) {
        float* row = scores + i * pitch_;
        write_or_add(false, keys_, row, [=](Index j) { return row[j] * scale; });
        if (t.values[3]) add_scaled(keys_, 1, t.values[3] + head.bias + i * keys_, row);
      }
    });
  }

  void backward(const Call& call, const AttentionOperands<float>& t, Index g, bool bias_is_begun,
                int thread) const {
    const Index QP = op_.input.channels;
    const auto [dq, dk, dv, d_bias] = t.gradients;
    float *weights = scores_.of(thread, call.workspace), *d_scores = weights + kQueries * pitch_;
    float *keys_turned = packed_.of(thread, call.workspace), *values_turned = keys_turned + panels_,
          *keys = values_turned + panels_, *block = keys + panels_;
    const Strided k{t.values[1] + head_at(g, 0).k, QP, 1};
    products_.pack(k.transposed(), depth_, keys_, keys_turned);
    products_.pack(Strided{t.values[2] + head_at(g, 0).v, v_pitch_, 1}.transposed(), values_, keys_,
                   values_turned);
    products_.pack(k, keys_, depth_, keys);
    for (Index first = 0; first < queries_; first += kQueries) {
      const Index rows = std::min(kQueries, queries_ - first);
      const Head head = head_at(g, first);
      const Strided dy{Tensors<float>(call).dy + head.y, op_.value_channels, 1};
      score(t, head, rows, keys_turned, weights);
      products_.multiply(dy, values_turned, rows, round_up(keys_, engine_.lanes), values_, d_scores, pitch_,
                         false);
      vectorised(engine_, [&, d_bias = d_bias, scale = static_cast<float>(op_.scale)] {
        for (Index i = 0; i < rows; ++i) {
          float *weight = weights + i * pitch_, *row = d_scores + i * pitch_;
          engine_.exponentials(keys_, array_at<float>(call.state, 0)[g * queries_ + first + i], weight);
          const float mean = sum_of(keys_, [=](Index j) { return weight[j] * row[j]; });
          const auto d_score = [=](Index j) { return weight[j] * (row[j] - mean); };
          if (d_bias)
            write_or_add(t.adds[3] || bias_is_begun, keys_, d_bias + head.bias + i * keys_, d_score);
          write_or_add(false, keys_, row, [=](Index j) { return scale * d_score(j); });
        }
      });
      if (dq)
        products_.multiply({d_scores, pitch_, 1}, keys, rows, depth_, keys_, dq + head.q, QP, t.adds[0]);
      if (dk) {
        products_.pack({t.values[0] + head.q, QP, 1}, rows, depth_, block);
        products_.multiply({d_scores, 1, pitch_}, block, keys_, depth_, rows, dk + head.k, QP,
                           t.adds[1] || first > 0);
      }
      if (dv) {
        products_.pack(dy, rows, values_, block);
        products_.multiply({weights, 1, pitch_}, block, keys_, values_, rows, dv + head.v, v_pitch_,
                           t.adds[2] || first > 0);
      }
    }
  }

  // The heads of a sample, and the sizes of one.
  Index heads_ = op_.rows() * op_.heads, queries_ = op_.input.width, keys_ = op_.keys;
  Index depth_ = op_.channels() / op_.heads, values_ = op_.value_channels / op_.heads;
  Index v_pitch_ = op_.packed ? op_.input.channels : op_.value_channels;
  Index pitch_ = round_up(keys_, 2 * kLine) + kLine;  // Of the scores: an odd number of lines.
  Index panels_ =
      round_up(std::max(keys_, kQueries), engine_.width) * round_up(std::max(depth_, values_), engine_.width);
  SmallProducts products_;
  Arena workspace_;
  PerThread<float> scores_, packed_;
};

}  // namespace

std::unique_ptr<Kernel> plan_kernel(const Tiles& tiles, const Attention& op, const Request& request) {
  return std::make_unique<AttentionKernel>(tiles, op, request);
}

}  // namespace pragmanet::cpu
