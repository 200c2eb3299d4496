// Products that one thread makes in its cache, of which a layer has many.
#pragma once

#include "backend/tuned/cpu/gemm/product.hpp"

namespace pragmanet::cpu {

/// Element (i, j) is data[i * down + j * across].
struct Strided {
  const float* data;
  Index down, across;

  Strided transposed() const { return {data, across, down}; }
};

class SmallProducts {
 public:
  /// For matrices of up to `side` rows and columns, with these strides.
  SmallProducts(const Tiles& tiles, Index side, std::initializer_list<Index> strides) : tiles_(tiles) {
    for (const Index stride : strides) steps_[stride] = offsets({{side, stride}});
  }

  Index packed_size(Index depth, Index columns) const { return depth * round_up(columns, tiles_.width); }

  void pack(const Strided& b, Index depth, Index columns, float* packed) const {
    pack_panels(mapped(b), depth, columns, {packed, tiles_.width, depth});
  }

  /// c [rows][columns], whose rows lie `pitch` apart, = a * b.
  void multiply(const Strided& a, const float* packed_b, Index rows, Index columns, Index depth, float* c,
                Index pitch, bool add) const {
    tiles_.multiply({.a = mapped(a),
                     .b = {packed_b, tiles_.width, tiles_.width * depth},
                     .c = c,
                     .c_rows = steps_.at(pitch).data(),
                     .rows = rows,
                     .columns = columns,
                     .depth = depth,
                     .epilogue = {.add = add},
                     .walk = a.across == 1 ? Walk::adjacent : Walk::any});
  }

 private:
  MappedMatrix mapped(const Strided& matrix) const {
    return {matrix.data, steps_.at(matrix.down).data(), steps_.at(matrix.across).data()};
  }

  const Tiles& tiles_;
  std::map<Index, Offsets> steps_;
};

}  // namespace pragmanet::cpu
