#pragma once

#include <omp.h>

#include "core/index.hpp"
#include "device/device.hpp"
#include "device/memory.hpp"

namespace pragmanet::cpu {

/// The target region in which every kernel of this folder runs: body(piece, thread) for each piece.
/// A piece owns its outputs and pieces are cut by shape alone, so it doesn't matter which thread takes one.
template <class Body>
void for_each_piece(Index pieces, const Body& body) {
  const Body* work = &body;
  const int host = host_device().id, threads = host_threads();
#pragma omp target parallel for schedule(dynamic) num_threads(threads) device(host) is_device_ptr(work)
  for (Index piece = 0; piece < pieces; ++piece) (*work)(piece, omp_get_thread_num());
}

/// How finely to share out work whose bits don't depend on the cut, if each piece has a cost of its own.
inline Index pieces_for_threads() { return Index{4} * host_threads(); }

inline constexpr Index kFloatsPerPiece = 16384;

/// body(range) over [0, count), for items of `item_size` floats, in pieces large enough to be worth handing
/// out.
template <class Body>
void for_each_range(Index count, Index item_size, const Body& body) {
  const Index length = ceil_div(kFloatsPerPiece, item_size);
  for_each_piece(ceil_div(count, length),
                 [&](Index piece, int) { body(Range{0, count}.block(piece, length)); });
}

/// to[i] = value(i), or +=, in vectors on one thread.
template <class Value>
void write_or_add(bool add, Index count, float* to, const Value& value) {
  if (add) {  // NOLINT(bugprone-branch-clone): it can't see into the directives.
#pragma omp simd
    for (Index i = 0; i < count; ++i) to[i] += value(i);
  } else {
#pragma omp simd
    for (Index i = 0; i < count; ++i) to[i] = value(i);
  }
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
