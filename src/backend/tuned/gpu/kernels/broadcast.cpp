// Arithmetic on two tensors, of which either may be repeated along some axes.
#include "backend/tuned/gpu/kernels/packs.hpp"
#include "backend/tuned/gpu/launches.hpp"

namespace pragmanet::gpu {
namespace {

constexpr int kLanes = 256;

/// A set of axes has a bit for each.
enum Axis : std::uint8_t { kChannels = 1, kWidth = 2, kHeight = 4, kDepth = 8, kEveryAxis = 15 };

unsigned repeated_axes(const Shape& own, const Shape& out) {
  return (own.channels < out.channels ? kChannels : 0) | (own.width < out.width ? kWidth : 0) |
         (own.height < out.height ? kHeight : 0) | (own.depth < out.depth ? kDepth : 0);
}

struct Place {
  unsigned n, d, h, w, c;

  LANE_INLINE Place operator+(const Place& other) const {
    return {n + other.n, d + other.d, h + other.h, w + other.w, c + other.c};
  }
};

/// The result's extents, with its channels counted in packs. Any other tensor lacks some of these axes.
struct Extents {
  unsigned D, H, W, C;

  LANE_INLINE Place place_of(unsigned i, unsigned lacks) const {
    const auto take = [&](Axis axis, unsigned extent) __attribute__((always_inline)) {
      const unsigned rest = lacks & axis || extent == 1 ? i : i / extent,
                     own = lacks & axis ? 0 : i - rest * extent;
      i = rest;
      return own;
    };
    const unsigned c = take(kChannels, C), w = take(kWidth, W), h = take(kHeight, H), d = take(kDepth, D);
    return {i, d, h, w, c};
  }

  LANE_INLINE unsigned index_of(const Place& at, unsigned lacks) const {
    unsigned i = lacks & kDepth ? at.n : at.n * D + at.d;
    i = lacks & kHeight ? i : i * H + at.h;
    i = lacks & kWidth ? i : i * W + at.w;
    return lacks & kChannels ? i : i * C + at.c;
  }
};

template <int N>
struct Operands {
  Extents out;
  Broadcast::Kind kind;
  const void *a, *b, *dy;
  unsigned a_lacks, b_lacks;
  bool by_a, narrow;

  /// An operand that is null isn't needed.
  LANE_INLINE Pack<float, N> read(const void* values, unsigned lacks, const Place& at) const {
    if (!values) return {};
    const unsigned i = out.index_of(at, lacks);
    return lacks & kChannels ? Pack<float, N>(load_one(values, narrow, i)) : load<N>(values, narrow, i);
  }

  /// The result, or with dy its share of the gradient.
  LANE_INLINE Pack<float, N> at(const Place& place) const {
    const Pack<float, N> x = read(a, a_lacks, place), z = read(b, b_lacks, place);
    Pack<float, N> value = read(dy, 0, place);
    UNROLL for (int e = 0; e < N; ++e) value[e] =
        dy ? value[e] * derivative_of<float>(kind, by_a, x[e], z[e]) : combined_by<float>(kind, x[e], z[e]);
    return value;
  }
};

/// Null if the pass doesn't depend on it.
const void* operand(const Broadcast& op, const BroadcastPass& pass, int i) {
  const bool unread = pass.dy && (op.is_linear() || (op.kind == Broadcast::Kind::multiply && i == pass.of));
  return unread ? nullptr : pass.operands.at(i);
}

template <int N>
void sweep_packs(const Grid& grid, const Broadcast& op, const BroadcastPass& pass) {
  const Shape result = op.output();
  const unsigned D = result.depth, H = result.height, W = result.width, C = result.channels / N,
                 count = pass.samples * result.size() / N, a_lacks = repeated_axes(op.input, result),
                 b_lacks = repeated_axes(op.second, result);
  const Broadcast::Kind kind = op.kind;
  const bool by_a = pass.of == 0, add = pass.add, narrow = grid.narrow;
  const void *a = operand(op, pass, 0), *b = operand(op, pass, 1), *dy = pass.dy;
  void* out = pass.out;
#pragma omp target teams distribute parallel for device(grid.device) is_device_ptr(a, b, dy, out)
  for (unsigned i = 0; i < count; ++i) {
    const Operands<N> in{{D, H, W, C}, kind, a, b, dy, a_lacks, b_lacks, by_a, narrow};
    store<N>(out, narrow, i,
             (add ? load<N>(out, narrow, i) : Pack<float, N>{}) + in.at(in.out.place_of(i, 0)));
  }
}

/// Each pack of the gradient is summed by `ways` lanes. Neighbouring lanes read neighbouring channels, so
/// they share a sum if that runs along the channels, and otherwise have different ones.
template <int N>
void sum_packs(const Grid& grid, const Broadcast& op, const BroadcastPass& pass) {
  const Shape result = op.output(), own = pass.of == 0 ? op.input : op.second;
  const unsigned D = result.depth, H = result.height, W = result.width, C = result.channels / N,
                 terms = result.size() / own.size(), packs = own.size() / N, count = pass.samples * packs,
                 a_lacks = repeated_axes(op.input, result), b_lacks = repeated_axes(op.second, result);
  const unsigned ways = std::min(std::bit_floor(terms), std::max(kLanes / std::bit_ceil(packs), 32U)),
                 width = kLanes / ways;
  const int tiles = ceil_div(count, width);
  const Broadcast::Kind kind = op.kind;
  const bool by_a = pass.of == 0, add = pass.add, narrow = grid.narrow,
             narrow_sums = narrow && !pass.wide_sums;
  const void *a = operand(op, pass, 0), *b = operand(op, pass, 1), *dy = pass.dy;
  void* out = pass.out;
  Pack<float, N> team[kLanes];
#pragma omp target teams device(grid.device) num_teams(grid.teams(tiles)) thread_limit(grid.threads(kLanes)) \
    is_device_ptr(a, b, dy, out) TEAM_MEMORY(team)
#pragma omp parallel
  each_tile<kLanes>(tiles, [&](int tile) {
    const Operands<N> in{{D, H, W, C}, kind, a, b, dy, a_lacks, b_lacks, by_a, narrow};
    const unsigned summed = by_a ? a_lacks : b_lacks;
    each_lane<kLanes>([&](int lane) {
      const unsigned owner = summed & kChannels ? lane / ways : lane % width,
                     way = summed & kChannels ? lane % ways : lane / width, i = tile * width + owner;
      const Place first = in.out.place_of(i, summed);
      Pack<float, N> sum = {};
      for (unsigned term = way; term < terms && i < count; term += ways)
        sum += in.at(first + in.out.place_of(term, kEveryAxis ^ summed));
      team[way * width + owner] = sum;
    });
#pragma omp barrier
    each_lane<kLanes>([&](int lane) {
      const unsigned i = tile * width + lane;
      if (lane >= static_cast<int>(width) || i >= count) return;
      Pack<float, N> sum = add ? load<N>(out, narrow_sums, i) : Pack<float, N>{};
      for (unsigned way = 0; way < ways; ++way) sum += team[way * width + lane];
      store<N>(out, narrow_sums, i, sum);
    });
#pragma omp barrier
  });
}

}  // namespace

void broadcast_sweep(const Grid& grid, const Broadcast& op, const BroadcastPass& pass) {
  with_widest_packs(op.output().channels, [&]<int N>() { sweep_packs<N>(grid, op, pass); });
}

void broadcast_sums(const Grid& grid, const Broadcast& op, const BroadcastPass& pass) {
  with_widest_packs((pass.of == 0 ? op.input : op.second).channels,
                    [&]<int N>() { sum_packs<N>(grid, op, pass); });
}

}  // namespace pragmanet::gpu
