#pragma once

#include <algorithm>
#include <vector>

#include "backend/tuned/cpu/tiles.hpp"
#include "backend/tuned/cpu/vector.hpp"
#include "device/device.hpp"
#include "device/memory.hpp"

namespace pragmanet::cpu {

/// Some processors need a hundred times as long for subnormal numbers, so most kernels take them for zeros.
enum class Subnormals : std::uint8_t { flushed, kept };

using PieceBody = void (*)(const void* closure, Index piece, int thread);
void run_pieces(Index pieces, PieceBody body, const void* closure, Subnormals subnormals);

/// body(piece, thread) for each piece, in the target region that every kernel of this folder runs in.
/// A piece owns its outputs and sums are cut by shape alone, so it doesn't matter which thread takes one.
template <class Body>
void for_each_piece(Index pieces, const Body& body, Subnormals subnormals = Subnormals::flushed) {
  run_pieces(
      pieces,
      [](const void* closure, Index piece, int thread) {
        (*static_cast<const Body*>(closure))(piece, thread);
      },
      &body, subnormals);
}

struct RehearsedRegion {
  Index start_ns;
  std::vector<double> piece_ms;
};

/// Until it is given null, this thread takes every piece itself and records the times. They show how work
/// would be shared on a larger machine.
void rehearse_pieces(std::vector<RehearsedRegion>* regions);

/// How finely to share out work whose bits don't depend on the cut, if each piece has a cost of its own.
inline Index pieces_for_threads() { return Index{4} * host_threads(); }

/// How long the threads take over so many equal pieces. One that is held up keeps the others waiting a
/// little.
inline double time_for(Index pieces, double each) {
  return (ceil_div(pieces, host_threads()) + 0.125) * each;
}

/// How many chunks a long sum gets, of at most `most`. It is a number that suits the usual counts of threads.
constexpr Index chunks_within(Index most) {
  Index chunks = 768;
  while (chunks > most && chunks > 3) chunks /= 2;
  return most >= 6 ? chunks : std::clamp<Index>(most, 1, 4);
}

/// body(range) over [0, count), for items of `item_size` floats, in pieces large enough to be worth handing
/// out, and as many for each thread.
template <class Body>
void for_each_range(Index count, Index item_size, const Body& body,
                    Subnormals subnormals = Subnormals::flushed) {
  constexpr Index kUsualFloats = 16384, kFewestFloats = 2048;
  const Index floats = count * item_size;
  const Index pieces = std::min(
      {round_up(ceil_div(floats, kUsualFloats), host_threads()), ceil_div(floats, kFewestFloats), count});
  for_each_piece(pieces, [&](Index piece, int) { body(Range{0, count}.part(piece, pieces)); }, subnormals);
}

#ifdef __x86_64__
template <class Body>
[[gnu::target("avx512f,fma"), gnu::flatten]] void with_avx512(const Body& body) {
  body();
}
template <class Body>
[[gnu::target("avx2,fma"), gnu::flatten]] void with_avx2(const Body& body) {
  body();
}
#endif

/// Runs plain loops, as compiled for the vectors of these tiles.
template <class Body>
void vectorised([[maybe_unused]] const Tiles& tiles, const Body& body) {
#ifdef __x86_64__
  if (tiles.level == Tiles::Level::avx512) return with_avx512(body);
  if (tiles.level == Tiles::Level::avx2) return with_avx2(body);
#endif
  body();
}

template <class Body>
void for_each_range(const Tiles& tiles, Index count, Index item_size, const Body& body) {
  for_each_range(count, item_size,
                 [&](Range range) { vectorised(tiles, [&] { PRAGMANET_INLINE_CALL body(range); }); });
}

/// to[i] = value(i), or +=, in vectors on one thread.
template <class Value>
PRAGMANET_INLINE void write_or_add(bool add, Index count, float* to, const Value& value) {
  if (add) {  // NOLINT(bugprone-branch-clone): it can't see into the directives.
#pragma omp simd
    for (Index i = 0; i < count; ++i) to[i] += value(i);
  } else {
#pragma omp simd
    for (Index i = 0; i < count; ++i) to[i] = value(i);
  }
}

/// The sum of value(i), in vectors on one thread. Its order depends only on the count.
template <class Value>
PRAGMANET_INLINE float sum_of(Index count, const Value& value) {
  Vector<float, kLine> sums{};
  Index first = 0;
  for (; first + kLine <= count; first += kLine) {
    float terms[kLine];
#pragma omp simd
    for (Index i = 0; i < kLine; ++i) terms[i] = value(first + i);
    Vector<float, kLine> vector;
    __builtin_memcpy(&vector, terms, sizeof terms);
    sums += vector;
  }
  const auto eight = __builtin_shufflevector(sums, sums, 0, 1, 2, 3, 4, 5, 6, 7) +
                     __builtin_shufflevector(sums, sums, 8, 9, 10, 11, 12, 13, 14, 15);
  const auto four =
      __builtin_shufflevector(eight, eight, 0, 1, 2, 3) + __builtin_shufflevector(eight, eight, 4, 5, 6, 7);
  float total = (four[0] + four[2]) + (four[1] + four[3]);
  for (; first < count; ++first) total += value(first);
  return total;
}

/// An array for each thread, in a kernel's workspace. (`thread_local` would be made anew in every region
/// under GCC's runtime.)
template <class T>
class PerThread {
 public:
  PerThread() = default;
  PerThread(Arena& workspace, Index count)
      : stride_(round_up(bytes_of<T>(count), Arena::kAlignment)),
        offset_(workspace.reserve(stride_ * host_threads())) {}

  T* of(int thread, std::byte* workspace) const { return array_at<T>(workspace, offset_ + thread * stride_); }

 private:
  Index stride_ = 0;
  Index offset_ = 0;
};

}  // namespace pragmanet::cpu
