#include "backend/tuned/cpu/parallel.hpp"

#include <omp.h>
#ifdef __x86_64__
#include <xmmintrin.h>
#endif

#include "device/host/cores.hpp"
#include "device/stopwatch.hpp"

namespace pragmanet::cpu {
namespace {

/// While it lives, its thread takes subnormal numbers for zeros. Some processors need a hundred times as long
/// for them.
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

void run_pieces(Index pieces, PieceBody body, const void* closure) {
  if (rehearsal) return rehearse(pieces, body, closure);
  const PieceBody* work = &body;
  const CoreGroup* cores = CoreGroup::current();
  // NOLINTNEXTLINE(clang-analyzer-deadcode.DeadStores): it can't see into the directive.
  const int host = host_device().id, threads = host_threads();
#pragma omp target parallel if (parallel : pieces > 1) num_threads(threads) device(host) \
    is_device_ptr(work, closure, cores)
  {
    if (cores) cores->seat(omp_get_thread_num());
    [[maybe_unused]] const FlushingSubnormals flushing;
#pragma omp for schedule(dynamic) nowait
    for (Index piece = 0; piece < pieces; ++piece) (*work)(closure, piece, omp_get_thread_num());
  }
}

void rehearse_pieces(std::vector<RehearsedRegion>* regions) { rehearsal = regions; }

}  // namespace pragmanet::cpu
