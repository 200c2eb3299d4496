#include "backend/tuned/cpu/parallel.hpp"

#include <omp.h>
#ifdef __x86_64__
#include <xmmintrin.h>
#endif

#include <optional>

#include "device/host/cores.hpp"
#include "device/stopwatch.hpp"

namespace pragmanet::cpu {
namespace {

/// While it lives, its thread takes subnormal numbers for zeros.
class FlushingSubnormals {
 public:
#ifdef __x86_64__
  FlushingSubnormals() { _mm_setcsr(callers_ | kFlushResults | kFlushOperands); }
  ~FlushingSubnormals() {
    _mm_setcsr(callers_);
    _mm_sfence();  // For streamed stores, which a barrier need not wait for.
  }

 private:
  static constexpr unsigned kFlushResults = 1 << 15, kFlushOperands = 1 << 6;
  unsigned callers_ = _mm_getcsr();
#elif defined(__aarch64__)
  FlushingSubnormals() {
    asm volatile("mrs %0, fpcr" : "=r"(callers_));
    set(callers_ | kFlush);
  }
  ~FlushingSubnormals() { set(callers_); }

 private:
  static void set(std::uint64_t mode) { asm volatile("msr fpcr, %0" : : "r"(mode) : "memory"); }

  static constexpr std::uint64_t kFlush = 1 << 24;
  std::uint64_t callers_ = 0;
#endif
};

/// The pieces that are left of one thread's part, on a cache line of their own.
struct alignas(64) Share {
  Index next, end;

  /// Past the end when none is left.
  Index take() {
    Index piece = 0;
#pragma omp atomic read
    piece = next;
    if (piece >= end) return piece;
#pragma omp atomic capture
    piece = next++;
    return piece;
  }
};

thread_local std::vector<RehearsedRegion>* rehearsal = nullptr;

void rehearse(Index pieces, PieceBody body, const void* closure) {
  [[maybe_unused]] const FlushingSubnormals flushing;
  rehearsal->push_back({now_ns(), std::vector<double>(pieces)});
  for (Index piece = 0; piece < pieces; ++piece) {
    const Stopwatch watch;
    body(closure, piece, 0);
    rehearsal->back().piece_ms[piece] = watch.elapsed();
  }
}

}  // namespace

/// A thread takes neighbouring pieces, and then helps with the others' shares. `schedule(dynamic)` would do
/// that in LLVM's runtime, but Debian's build of it formats a debugging message for every piece.
void run_pieces(Index pieces, PieceBody body, const void* closure, Subnormals subnormals) {
  if (rehearsal) return rehearse(pieces, body, closure);
  const PieceBody* work = &body;
  const CoreGroup* cores = CoreGroup::current();
  // NOLINTNEXTLINE(clang-analyzer-deadcode.DeadStores): it can't see into the directive.
  const int host = host_device().id, threads = host_threads();
  const Index count = std::min<Index>(threads, pieces);
  std::vector<Share> all_shares(count);
  for (Index i = 0; i < count; ++i) {
    const Range own = Range{0, pieces}.part(i, count);
    all_shares[i] = {own.begin, own.end};
  }
  Share* shares = all_shares.data();
#pragma omp target parallel if (parallel : pieces > 1) num_threads(threads) device(host) \
    is_device_ptr(work, closure, cores, shares)
  {
    const int thread = omp_get_thread_num();
    if (cores) cores->seat(thread);
    std::optional<FlushingSubnormals> flushing;
    if (subnormals == Subnormals::flushed) flushing.emplace();
    for (Index i = 0; i < count; ++i) {
      Share& share = shares[(thread + i) % count];
      for (Index piece = share.take(); piece < share.end; piece = share.take())
        (*work)(closure, piece, thread);
    }
  }
}

void rehearse_pieces(std::vector<RehearsedRegion>* regions) { rehearsal = regions; }

}  // namespace pragmanet::cpu
