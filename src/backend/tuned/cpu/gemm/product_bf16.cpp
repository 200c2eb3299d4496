// A piece of a product on a bfloat16 unit. Both operands are packed, since that is where they are rounded.
#include "backend/tuned/cpu/gemm/product.hpp"

namespace pragmanet::cpu {

/// A band of a stays in the first-level cache while those of b pass it from the second.
void Product::run_piece_in_bf16(const Job& job, const Piece& piece, float* a_scratch,
                                float* b_scratch) const {
  const Bf16Unit& unit = *tiles_.bf16;
  const MappedMatrix a{job.a, mapping_.a_rows.data(), mapping_.a_depth.data()};
  const MappedMatrix b_turned{job.b, mapping_.b_columns.data(), mapping_.b_depth.data()};
  auto *const a_band = reinterpret_cast<Pair*>(a_scratch), *const own_bands =
                                                               reinterpret_cast<Pair*>(b_scratch);
  const Range columns = piece.columns;
  for (Index i = 0, blocks = depth_blocks(piece); i < blocks; ++i) {
    Epilogue ending = i == blocks - 1 ? piece.epilogue.from(columns.begin) : Epilogue{};
    ending.add = i > 0 || piece.epilogue.add;
    ending.streams = ending.streams && !ending.add;
    const Range k = piece.depth.block(i, grain_.depth_block);
    const Index b_step = band_size(job.packed_b ? depth() : k.size());
    const Pair* b_bands = own_bands;
    if (job.packed_b) {
      b_bands =
          reinterpret_cast<const Pair*>(job.packed_b) + columns.begin / kBand * b_step + band_size(k.begin);
    } else {
      for (Index band = 0; band < ceil_div(columns.size(), kBand); ++band) {
        const Range own = columns.block(band, kBand);
        unit.pack_b(b_turned.from(own.begin, k.begin), own.size(), k.size(), own_bands + band * b_step);
      }
    }
    for (Index band = 0; band < ceil_div(piece.rows.size(), kBand); ++band) {
      const Range rows = piece.rows.block(band, kBand);
      unit.pack_a(a.from(rows.begin, k.begin), rows.size(), k.size(), a_band);
      unit.multiply({a_band, b_bands, b_step, piece.c + columns.begin, piece.c_rows + rows.begin, rows.size(),
                     columns.size(), k.size(), ending});
    }
  }
}

}  // namespace pragmanet::cpu
