// The matrix-product engine. A layer's pass is an index mapping and an epilogue around it.
#pragma once

#include <cstddef>
#include <initializer_list>
#include <map>
#include <vector>

#include "backend/tuned/cpu/bf16.hpp"
#include "backend/tuned/cpu/parallel.hpp"

namespace pragmanet::cpu {

using Offsets = std::vector<Index>;

struct Loop {
  Index count;
  Index stride;
};

/// The offsets that a nest of loops visits, outermost loop first.
Offsets offsets(std::initializer_list<Loop> nest);

/// Likewise for loops over lists of offsets.
Offsets combined(std::initializer_list<Offsets> nest);

/// For a matrix with these columns.
Walk walk_of(const Offsets& depth);

/// c[c_rows[i] + j] = sum over k of a[a_rows[i] + a_depth[k]] * b[b_depth[k] + b_columns[j]]
struct Mapping {
  Offsets a_rows, a_depth;
  Offsets b_depth, b_columns;
  Offsets c_rows;
};

/// A product planned for its largest size. It runs on all threads, and its bits don't depend on how many.
class Product {
 public:
  enum class ReadA : std::uint8_t {
    in_place,  ///< For the overlapping patches of an image, which a copy would multiply.
    packed,    ///< For rows or columns that lie far apart, and would evict each other from the cache.
  };

  /// Its scratch arrays follow whatever `workspace` already holds.
  Product(const Tiles& tiles, Mapping mapping, ReadA read_a, Arena workspace);

  struct Job {
    const float* a;
    const float* b;
    float* c;
    Index rows;   ///< The first so many of the mapping's,
    Index depth;  ///< and likewise.
    Epilogue epilogue;
    const float* packed_b = nullptr;  ///< From `pack_b`, in place of b.
  };

  void run(const Job& job, std::byte* workspace) const;

  Index workspace_bytes() const { return workspace_bytes_; }

  /// For a b that serves many jobs.
  Index packed_b_size() const { return ceil_div(columns(), grain_.columns) * panel_size(depth()); }
  void pack_b(const float* b, float* packed) const;

 private:
  /// The sides of a tile, and the most of b that is packed at a time.
  struct Grain {
    Index rows, columns;
    Index depth_block, column_block;
    Index group_rows;  ///< Of a, which pass that block together.
  };

  struct Cut {
    Index chunks = 1, row_blocks = 1, column_blocks = 1;
  };

  /// c [rows][columns] gets the sum over a part of the depth.
  struct Piece {
    Range rows, columns, depth;
    float* c;
    const Index* c_rows;
    Epilogue epilogue;
  };

  static Grain grain_for(const Tiles& tiles, ReadA read_a);
  const Cut& cut_for(const Job& job) const;
  Index panel_size(Index depth) const { return tiles_.bf16 ? band_size(depth) : tiles_.width * depth; }
  Index depth_blocks(const Piece& piece) const;
  Index columns() const { return std::ssize(mapping_.b_columns); }
  Index depth() const { return std::ssize(mapping_.b_depth); }
  /// `next` is what this thread will most likely take afterwards.
  void run_piece(const Job& job, const Piece& piece, const Piece& next, float* a_scratch,
                 float* b_scratch) const;
  void run_piece_in_bf16(const Job& job, const Piece& piece, float* a_scratch, float* b_scratch) const;

  const Tiles& tiles_;
  Grain grain_;
  Mapping mapping_;
  bool pack_a_;
  Walk walk_;
  Offsets packed_rows_, packed_depth_, partial_rows_;
  Index partial_sums_ = 0;
  PerThread<float> packed_a_, packed_b_;
  Index workspace_bytes_ = 0;
  mutable std::map<std::array<Index, 3>, Cut> cuts_;  // By a job's rows and depth, and whether b is packed.
};

/// [any number][rows][width]
struct Panels {
  float* data;
  Index width;  ///< A multiple of 4.
  Index rows;
};

/// Copies `matrix` [rows][columns] to the first rows of the panels, padding the last panel's columns with
/// zeros. Runs on one thread.
void pack_panels(const MappedMatrix& matrix, Index rows, Index columns, const Panels& panels);

}  // namespace pragmanet::cpu
