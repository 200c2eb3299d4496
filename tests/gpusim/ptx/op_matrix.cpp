// Tensor-core instructions. Below, a lane is 4 * group + quarter.
#include <cmath>

#include "ptx/decoder.hpp"
#include "ptx/half.hpp"
#include "ptx/team.hpp"

namespace gpusim {
namespace {

constexpr int kRows = 16, kColumns = 8;

// How a register holds the elements of a matrix. The hardware ignores a TF32's lowest 13 bits.
struct OneTf32 {
  static constexpr int kCount = 1;
  static float element(uint32_t bits, int) { return std::bit_cast<float>(bits & Tf32::kKept); }
};

template <class Format>
struct Pair {
  static constexpr int kCount = 2;
  static float element(uint32_t bits, int which) { return Format::decode(bits >> 16 * which); }
};

void require_whole_warp(const Warp& warp, const Instruction& in, Mask lanes) {
  if (lanes != kAllLanes)
    warp.fault(in, *Lanes(lanes), format("needs all 32 lanes of the warp, but has only %#x", lanes));
}

// Operands: 4 of D, 4 of C, kSteps of B, and 2 * kSteps of A. A step is 4 registers' worth of k.
template <class Packing, int kSteps>
void multiply(Warp& warp, const Instruction& in, Mask lanes) {
  require_whole_warp(warp, in, lanes);
  ++warp.team->counts.mmas;
  constexpr int kDepth = 4 * kSteps * Packing::kCount;
  const Operand *d_parts = in.operands, *c_parts = d_parts + 4, *b_parts = c_parts + 4,
                *a_parts = b_parts + kSteps;
  float b[kDepth][kColumns], sum[kRows][kColumns];
  for (int step = 0; step < kSteps; ++step) {
    const uint32_t* part = warp.row<uint32_t>(b_parts[step]);
    for (int quarter = 0; quarter < 4; ++quarter)
      for (int e = 0; e < Packing::kCount; ++e)
        for (int group = 0; group < kColumns; ++group)
          b[(4 * step + quarter) * Packing::kCount + e][group] =
              Packing::element(part[4 * group + quarter], e);
  }
  // Rows 0 to 7, then 8 to 15. In each half, a lane has two neighbouring elements of C and D.
  for (ptrdiff_t half = 0; half < 2; ++half) {
    float* flat = sum[8 * half];
    const float *even = warp.row<float>(c_parts[2 * half]), *odd = warp.row<float>(c_parts[2 * half + 1]);
    for (ptrdiff_t lane = 0; lane < kWarpSize; ++lane)
      flat[2 * lane] = even[lane], flat[2 * lane + 1] = odd[lane];
    for (int step = 0; step < kSteps; ++step)
      for (int e = 0; e < Packing::kCount; ++e) {
        const uint32_t* part = warp.row<uint32_t>(a_parts[ptrdiff_t{2} * step + half]);
        float a[kWarpSize];
        for (ptrdiff_t lane = 0; lane < kWarpSize; ++lane) a[lane] = Packing::element(part[lane], e);
        for (int group = 0; group < 8; ++group)
#pragma GCC unroll 4
          for (int quarter = 0; quarter < 4; ++quarter)
            for (int column = 0; column < kColumns; ++column)
              sum[8 * half + group][column] +=
                  a[4 * group + quarter] * b[(4 * step + quarter) * Packing::kCount + e][column];
      }
  }
  for (ptrdiff_t i = 0; i < 4; ++i) {
    const float* flat = sum[8 * (i / 2)] + i % 2;
    float* __restrict out = warp.row<float>(d_parts[i]);
    for (ptrdiff_t lane = 0; lane < kWarpSize; ++lane) out[lane] = flat[2 * lane];
  }
}

template <class Packing>
void decode_multiply(Decoder& d, int steps) {
  require(steps > 0);
  d.in.run = steps == 1 ? multiply<Packing, 1> : multiply<Packing, 2>;
  Operand* next = d.in.operands;
  for (const Term& term : d.terms(0, 4)) *next++ = d.destination(term, kTypeOf<float>);
  for (const Term& term : d.terms(3, 4)) *next++ = d.source(term, kTypeOf<float>);
  for (const Term& term : d.terms(2, steps)) *next++ = d.source(term, kWord);
  for (const Term& term : d.terms(1, size_t{2} * steps)) *next++ = d.source(term, kWord);
}

// Lanes 8 * i ... 8 * i + 7 give the addresses of the rows of matrix i, each of 8 16-bit elements.
void load_matrices(Warp& warp, const Instruction& in, Mask lanes) {
  require_whole_warp(warp, in, lanes);
  const Mask addressing = kAllLanes >> (kWarpSize - 8 * in.count);
  Places rows;
  locate(warp, in, {in.space, 16, false}, in.operands[0], in.immediate, addressing, rows);
  if (const Mask outside = addressing & ~rows.shared)
    warp.fault(in, *Lanes(outside), "the address is not in shared memory");
  warp.team->shared.read(warp, in, rows.at, addressing, 16);
  for (int i = 0; i < in.count; ++i) {
    const auto element = [&](int row, int column) {
      return uint32_t{reinterpret_cast<uint16_t*>(rows.at[8 * i + row])[column]};
    };
    uint32_t* out = warp.row<uint32_t>(in.operands[1 + i]);
    for (int lane = 0; lane < kWarpSize; ++lane) {
      const int group = lane / 4, first = 2 * (lane % 4);
      out[lane] = in.mode ? element(first, group) | element(first + 1, group) << 16
                          : element(group, first) | element(group, first + 1) << 16;
    }
  }
}

}  // namespace

bool decode_matrix(Decoder& d) {
  if (d.name != "mma" && d.name != "ldmatrix") return false;
  require(d.take("sync") && d.take("aligned"));
  d.in.flow = Flow::kCollective;
  d.in.members = d.constant(kWord, kAllLanes);
  if (d.name == "mma") {
    require(d.take("row") && d.take("col") && d.type(0) == kTypeOf<float> && d.type(3) == kTypeOf<float> &&
            d.type(1) == d.type(2));
    if (d.type(1).kind == Type::kTf32)
      decode_multiply<OneTf32>(d, d.take_one({"m16n8k4", "m16n8k8"}) + 1);
    else if (d.type(1).kind == Type::kBfloat)
      decode_multiply<Pair<Bf16>>(d, d.take_one({"m16n8k8", "m16n8k16"}) + 1);
    else
      require(d.type(1).kind == Type::kHalf),
          decode_multiply<Pair<F16>>(d, d.take_one({"m16n8k8", "m16n8k16"}) + 1);
    return true;
  }
  const int size = d.take_one({"x1", "x2", "x4"});
  require(size >= 0 && d.take("m8n8"));
  d.in.run = load_matrices;
  d.in.count = 1 << size;
  d.in.mode = d.take("trans");
  d.in.space = d.take_space();
  d.in.operands[0] = d.address(1);
  d.in.immediate = d.argument(1).offset;
  for (int i = 1; const Term& term : d.terms(0, d.in.count)) d.in.operands[i++] = d.destination(term, kWord);
  return true;
}

}  // namespace gpusim
