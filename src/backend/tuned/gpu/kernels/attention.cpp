// Attention without a matrix of scores. A lane owns one query or one key of a head, and keeps it and its
// result in registers. The keys or queries of the other side pass through team memory, where all lanes read
// the same.
#include <cmath>

#include "backend/tuned/gpu/kernels/packs.hpp"
#include "backend/tuned/gpu/launches.hpp"

namespace pragmanet::gpu {
namespace {

constexpr int kLanes = 64, kOthers = 32;

/// A head's numbers, filled up with zeros.
template <int Width>
struct Head {
  Quad quads[Width / 4];

  /// Only in team memory.
  LANE_INLINE float& at(int i) { return reinterpret_cast<float*>(quads)[i]; }

  LANE_INLINE void load(const float* from, int count) {
    UNROLL for (int i = 0; i < Width; ++i) quads[i / 4][i % 4] = i < count ? from[i] : 0;
  }
  LANE_INLINE void store(float* to, int count, float factor, bool add) const {
    UNROLL for (int i = 0; i < Width; ++i) {
      if (i < count) to[i] = (add ? to[i] : 0) + factor * quads[i / 4][i % 4];
    }
  }
  LANE_INLINE float dot(const Head& other) const {
    Quad sums = {};
    UNROLL for (int i = 0; i < Width / 4; ++i) sums += quads[i] * other.quads[i];
    return (sums[0] + sums[1]) + (sums[2] + sums[3]);
  }
  LANE_INLINE void add(float factor, const Head& other) {
    UNROLL for (int i = 0; i < Width / 4; ++i) quads[i] += factor * other.quads[i];
  }
  LANE_INLINE void scale(float factor) { UNROLL for (int i = 0; i < Width / 4; ++i) quads[i] *= factor; }
};

/// A query has q and dy, and a key has k and v. The product of the first two is a score, and that of the
/// second two the gradient of its weight.
template <int Width>
struct Other {
  Head<Width> first, second;
  float total, delta;  ///< Of a query.
};

template <int Width>
struct TeamMemory {
  Other<Width> others[kOthers];

  /// Registers have no room for the owners' own second.
  struct {
    Head<Width> head;
    Quad against_bank_conflicts;
  } seconds[kLanes];
};

template <int Width>
struct Owner {
  Head<Width> first, result;
  float total, delta, top;
};

template <int Width>
void attend_heads(const Grid& grid, const Attention& op, Index samples, AttentionPass pass,
                  const AttentionOperands<float>& t, float* totals, float* deltas, float* y,
                  const float* dy) {
  const int H = op.heads, each = op.rows() * H, L = op.input.width, M = op.keys, period = op.period;
  const int D = op.channels() / H, E = op.value_channels / H, QP = op.input.channels,
            VP = op.packed ? QP : H * E;
  const bool forward = pass == AttentionPass::forward, of_queries = pass == AttentionPass::query_gradient,
             by_query = forward || of_queries,
             sums_seconds = forward || pass == AttentionPass::value_gradient,
             add = !forward && t.adds[static_cast<int>(pass)];
  const int owners = by_query ? L : M, others = by_query ? M : L, blocks = ceil_div(owners, kLanes),
            tiles = samples * each * blocks, own_pitch = by_query ? H * E : VP,
            other_pitch = by_query ? VP : H * E, result_pitch = sums_seconds ? own_pitch : QP,
            result_width = sums_seconds ? E : D;
  const float *own_firsts = t.values[by_query ? 0 : 1], *other_firsts = t.values[by_query ? 1 : 0],
              *own_seconds = by_query ? dy : t.values[2], *other_seconds = by_query ? t.values[2] : dy,
              *bias = t.values[3], scale = op.scale, result_scale = sums_seconds ? 1 : scale;
  float* results = forward ? y : t.gradients[static_cast<int>(pass)];
  TeamMemory<Width> team;
#pragma omp target teams device(grid.device) num_teams(grid.teams(tiles)) thread_limit(grid.threads(kLanes)) \
    is_device_ptr(own_firsts, other_firsts, own_seconds, other_seconds, bias, totals, deltas, y, results)    \
    TEAM_MEMORY(team) LAUNCH_BOUNDS(kLanes)
#pragma omp parallel
  each_tile<kLanes>(tiles, [&](int tile) {
    using loops::head_place;
    const int g = tile / blocks, first_owner = tile % blocks * kLanes;
    PerLane<Owner<Width>, kLanes> all;
    each_lane<kLanes>([&](int lane) {
      Owner<Width>& own = all[lane];
      const int i = lesser(first_owner + lane, owners - 1),
                second = head_place(g, H, i, owners, own_pitch, E);
      own.delta = 0;
      for (int c = 0; c < Width && !sums_seconds; ++c) {
        const float value = team.seconds[lane].head.at(c) = c < E ? own_seconds[second + c] : 0;
        if (of_queries && c < E) own.delta += value * y[second + c];
      }
      if (of_queries && first_owner + lane < owners) deltas[g * L + i] = own.delta;
      own.total = of_queries ? totals[g * L + i] : 0;
      own.top = -3e38F;
      own.first.load(own_firsts + head_place(g, H, i, owners, QP, D), D);
      own.result.load(nullptr, 0);
    });
    for (int first = 0; first < others && results; first += kOthers) {
      const int count = lesser(kOthers, others - first);
      each_lane<kLanes>([&](int lane) {
        for (int at = lane; at < count * Width; at += kLanes) {
          const int j = first + at / Width, c = at % Width;
          auto& other = team.others[at / Width];
          other.first.at(c) = c < D ? other_firsts[head_place(g, H, j, others, QP, D) + c] : 0;
          other.second.at(c) = c < E ? other_seconds[head_place(g, H, j, others, other_pitch, E) + c] : 0;
          if (c == 0 && !by_query) other.total = totals[g * L + j], other.delta = deltas[g * L + j];
        }
      });
#pragma omp barrier
      each_lane<kLanes>([&](int lane) {
        Owner<Width>& own = all[lane];
        const int i = lesser(first_owner + lane, owners - 1);
        for (int j = first; j < first + count; ++j) {
          const auto& other = team.others[j - first];
          float total = own.total, delta = own.delta;
          if (!by_query) total = other.total, delta = other.delta;
          const float slope = sums_seconds ? 1 : team.seconds[lane].head.dot(other.second) - delta,
                      score = scale * own.first.dot(other.first) +
                              loops::bias_at(bias, g, each, period, L, M, by_query ? i : j, by_query ? j : i);
          if (forward && score > own.top) {  // What has been summed fades.
            const float fade = std::exp(own.top - score);
            own.result.scale(fade);
            own.total *= fade, own.top = score;
          }
          const float weight = std::exp(forward ? score - own.top : score - total);
          if (forward) own.total += weight;
          own.result.add(weight * slope, sums_seconds ? other.second : other.first);
        }
      });
#pragma omp barrier
    }
    each_lane<kLanes>([&](int lane) {
      const Owner<Width>& own = all[lane];
      const int i = first_owner + lane;
      if (i >= owners || !results) return;
      if (forward) totals[g * L + i] = own.top + std::log(own.total);
      own.result.store(results + head_place(g, H, i, owners, result_pitch, result_width), result_width,
                       forward ? 1 / own.total : result_scale, add);
    });
  });
}

/// A lane owns one key's scores with a block of queries, and adds up the heads that share them.
template <int Width>
void sum_score_gradients(const Grid& grid, const Attention& op, Index samples,
                         const AttentionOperands<float>& t, const float* totals, const float* deltas,
                         const float* dy) {
  const int H = op.heads, each = op.rows() * H, L = op.input.width, M = op.keys, period = op.period;
  const int D = op.channels() / H, E = op.value_channels / H, QP = op.input.channels,
            VP = op.packed ? QP : H * E;
  const int key_blocks = ceil_div(M, kLanes), query_blocks = ceil_div(L, kOthers),
            tiles = samples * period * query_blocks * key_blocks;
  const float *q = t.values[0], *k = t.values[1], *v = t.values[2], *bias = t.values[3], scale = op.scale;
  float* gradient = t.gradients[3];
  const bool add = t.adds[3];
  Other<Width> queries[kOthers];
#pragma omp target teams device(grid.device) num_teams(grid.teams(tiles)) thread_limit(grid.threads(kLanes)) \
    is_device_ptr(q, k, v, bias, totals, deltas, dy, gradient) TEAM_MEMORY(queries) LAUNCH_BOUNDS(kLanes)
#pragma omp parallel
  each_tile<kLanes>(tiles, [&](int tile) {
    using loops::head_place;
    const int first_key = tile % key_blocks * kLanes, first = tile / key_blocks % query_blocks * kOthers,
              matrix = tile / key_blocks / query_blocks, count = lesser(kOthers, L - first),
              first_head = matrix / period * each + matrix % period;
    for (int g = first_head; g < first_head + each; g += period) {
      each_lane<kLanes>([&](int lane) {
        for (int at = lane; at < count * Width; at += kLanes) {
          const int i = first + at / Width, c = at % Width;
          auto& query = queries[at / Width];
          query.first.at(c) = c < D ? q[head_place(g, H, i, L, QP, D) + c] : 0;
          query.second.at(c) = c < E ? dy[head_place(g, H, i, L, H * E, E) + c] : 0;
          if (c == 0) query.total = totals[g * L + i], query.delta = deltas[g * L + i];
        }
      });
#pragma omp barrier
      each_lane<kLanes>([&](int lane) {
        const int j = first_key + lane;
        if (j >= M) return;
        Head<Width> key, value;
        key.load(k + head_place(g, H, j, M, QP, D), D);
        value.load(v + head_place(g, H, j, M, VP, E), E);
        for (int i = 0, at = (matrix * L + first) * M + j; i < count; ++i, at += M) {
          const auto& query = queries[i];
          const float weight = std::exp(scale * key.dot(query.first) + bias[at] - query.total);
          gradient[at] =
              (add || g > first_head ? gradient[at] : 0) + weight * (value.dot(query.second) - query.delta);
        }
      });
#pragma omp barrier
    }
  });
}

bool has_narrow_heads(const Attention& op) {
  return std::max(op.channels(), op.value_channels) <= kWidestHead / 2 * op.heads;
}

}  // namespace

void attention_bias_gradient(const Grid& grid, const Attention& op, Index samples,
                             const AttentionOperands<float>& t, const float* totals, const float* deltas,
                             const float* dy) {
  (has_narrow_heads(op) ? sum_score_gradients<kWidestHead / 2>
                        : sum_score_gradients<kWidestHead>)(grid, op, samples, t, totals, deltas, dy);
}

void attend(const Grid& grid, const Attention& op, Index samples, AttentionPass pass,
            const AttentionOperands<float>& t, float* totals, float* deltas, float* y, const float* dy) {
  (has_narrow_heads(op) ? attend_heads<kWidestHead / 2>
                        : attend_heads<kWidestHead>)(grid, op, samples, pass, t, totals, deltas, y, dy);
}

}  // namespace pragmanet::gpu
