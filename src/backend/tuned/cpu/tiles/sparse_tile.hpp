// A sparse matrix times a dense one, and the listing of non-zeros that comes before it.
#pragma once

#include "backend/tuned/cpu/tiles.hpp"
#include "backend/tuned/cpu/vector.hpp"

namespace pragmanet::cpu {

/// Spreads the fetching over so many turns, since a burst would stall like a load.
class Fetcher {
 public:
  PRAGMANET_INLINE Fetcher(const Ahead& ahead, Index turns) : ahead_(ahead), turns_(turns) {}

  PRAGMANET_INLINE void take_turn() {
    for (credit_ += ahead_.rows; credit_ >= turns_; credit_ -= turns_) {
      const float* row = ahead_.matrix.data + *ahead_.matrix.rows++;
      for (Index column = 0; column < ahead_.columns; column += 16)
        __builtin_prefetch(row + ahead_.matrix.columns[column], 0, 2);
    }
  }

 private:
  Ahead ahead_;
  Index turns_, credit_ = 0;
};

/// Columns [column, column + Vectors * N) of every row. A row's sums stay in registers along its entries.
template <class Isa, int Vectors, int N = Isa::kLanes>
void multiply_sparse_strip(const SparseBlock& block, Index column) {
  const float* const b = block.b + column;
  const Index stride = block.b_stride;
  Fetcher fetcher(column == 0 ? block.ahead : Ahead{}, block.rows);
  for (Index row = 0; row < block.rows; ++row) {
    fetcher.take_turn();
    const SparseEntry* entry = block.entries + block.begin[row];
    const SparseEntry* const end = block.entries + block.end[row];
    if (entry == end) continue;
    Vector<float, N> sums[Vectors] = {};
    for (; entry != end; ++entry) {
      const float* source = b + entry->index * stride;
#pragma GCC unroll 16
      for (Index v = 0; v < Vectors; ++v) sums[v] += entry->value * load<N>(source + v * N);
    }
    float* c = block.c + block.c_rows[row] + column;
#pragma GCC unroll 16
    for (Index v = 0; v < Vectors; ++v) store(c + v * N, load<N>(c + v * N) + sums[v]);
  }
}

template <class Isa>
void multiply_sparse_block(const SparseBlock& block) {
  constexpr Index kLanes = Isa::kLanes;
  Index column = 0;
  const auto cover = [&](Index width, void (*strip)(const SparseBlock&, Index)) {
    for (; column + width <= block.columns; column += width) strip(block, column);
  };
  cover(12 * kLanes, multiply_sparse_strip<Isa, 12>);
  cover(8 * kLanes, multiply_sparse_strip<Isa, 8>);
  cover(6 * kLanes, multiply_sparse_strip<Isa, 6>);
  cover(3 * kLanes, multiply_sparse_strip<Isa, 3>);
  cover(kLanes, multiply_sparse_strip<Isa, 1>);
  cover(1, multiply_sparse_strip<Isa, 1, 1>);
}

/// Tests 64 columns into one word and then visits its set bits, which costs one wrongly predicted branch
/// rather than one a value. NaN is no zero, so it is listed.
template <class Isa>
bool compact(const Compaction& job) {
  constexpr int kLanes = Isa::kLanes;
  SparseEntry* const entries = job.entries;
  std::int32_t count = 0;
  for (Index row = 0; row < job.rows; ++row) {
    job.starts[row] = count;
    const float* values = job.values + row * job.columns;
    const float* gates = job.relu_output ? job.relu_output + row * job.columns : nullptr;
    for (Index first = 0; first < job.columns; first += 64) {
      const Index last = least(first + 64, job.columns);
      std::uint64_t kept = 0;
      Index i = first;
      for (; i + kLanes <= last; i += kLanes) {
        auto keep = load<kLanes>(values + i) != 0;
        if (gates) keep &= ~(load<kLanes>(gates + i) <= 0);
        if constexpr (requires { Isa::list_lanes; }) {
          count += Isa::list_lanes(Isa::lane_bits(keep), i, values + i, entries + count);
        } else {
          kept |= std::uint64_t{Isa::lane_bits(keep)} << (i - first);
        }
      }
      for (; i < last; ++i) kept |= std::uint64_t{values[i] != 0 && !(gates && gates[i] <= 0)} << (i - first);
      for (; kept != 0; kept &= kept - 1) {
        const Index column = first + __builtin_ctzll(kept);
        entries[count++] = {static_cast<std::int32_t>(column), values[column]};
      }
    }
    if (count > job.capacity) return false;
  }
  job.starts[job.rows] = count;
  return true;
}

}  // namespace pragmanet::cpu
