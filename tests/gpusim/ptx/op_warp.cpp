// Instructions that pass values between the lanes of a warp.
#include <algorithm>

#include "ptx/decoder.hpp"

namespace gpusim {
namespace {

enum Shuffle : uint8_t { kUp, kDown, kButterfly, kIndex };

// A lane that takes no part gives an unspecified value on a GPU, and a NaN here.
void shuffle(Warp& warp, const Instruction& in, Mask lanes) {
  const Row values = *warp.row<Row>(in.operands[1]);
  Mask in_range = 0;
  for (int lane : Lanes(lanes)) {
    const int b = warp.row<int>(in.operands[2])[lane] & 31, c = warp.row<int>(in.operands[3])[lane];
    const int segment = c >> 8 & 31, limit = (lane & segment) | (c & 31 & ~segment);
    int from = in.mode == kUp          ? lane - b
               : in.mode == kDown      ? lane + b
               : in.mode == kButterfly ? lane ^ b
                                       : (lane & segment) | (b & ~segment);
    if (in.mode == kUp ? from >= limit : from <= limit)
      in_range |= 1u << lane;
    else
      from = lane;
    warp.row<uint32_t>(in.operands[0])[lane] = lanes >> from & 1 ? values.words[from] : ~0u;
  }
  set_predicate(warp, in.operands[4], lanes, in_range);
}

enum Vote : uint8_t { kAll, kAny, kUniform, kBallot };

void vote(Warp& warp, const Instruction& in, Mask lanes) {
  const Mask votes = *warp.row<Mask>(in.operands[1]);
  for (int lane : Lanes(lanes)) {
    const Mask voters = warp.row<Mask>(in.members)[lane] & lanes, ayes = votes & voters;
    const bool passes = in.mode == kAny ? ayes != 0 : ayes == voters || (in.mode == kUniform && ayes == 0);
    if (in.mode == kBallot)
      warp.row<Mask>(in.operands[0])[lane] = ayes;
    else
      set_predicate(warp, in.operands[0], 1u << lane, -Mask{passes});
  }
}

enum Reduction : uint8_t { kWarpAdd, kWarpMin, kWarpMax, kWarpAnd, kWarpOr, kWarpXor };

template <class T>
void reduce(Warp& warp, const Instruction& in, Mask lanes) {
  const Row values = *warp.row<Row>(in.operands[1]);
  for (int lane : Lanes(lanes)) {
    T total = values.words[lane];
    for (int other : Lanes(warp.row<Mask>(in.members)[lane] & lanes & ~(1u << lane))) {
      const T value = values.words[other];
      total = std::array<T, 6>{total + value, std::min(total, value), std::max(total, value),
                               total & value, total | value,          total ^ value}[in.mode];
    }
    warp.row<T>(in.operands[0])[lane] = total;
  }
}

template <class T>
void match_any(Warp& warp, const Instruction& in, Mask lanes) {
  const auto values = *warp.row<std::array<T, kWarpSize>>(in.operands[1]);
  for (int lane : Lanes(lanes)) {
    Mask same = 0;
    for (int other : Lanes(warp.row<Mask>(in.members)[lane] & lanes))
      same |= Mask{values[other] == values[lane]} << other;
    warp.row<Mask>(in.operands[0])[lane] = same;
  }
}

void active_mask(Warp& warp, const Instruction& in, Mask lanes) {
  set_lanes<Mask>(warp, in.operands[0], lanes, [&](int) { return lanes; });
}

// The last argument is the member mask.
void collective(Decoder& d, Handler handler, int mode, Type result, Type source) {
  require(d.take("sync") && mode >= 0 && !d.argument(0).terms.empty());
  d.in.flow = Flow::kCollective;
  d.in.run = handler;
  d.in.mode = mode;
  d.in.operands[0] = d.destination(d.argument(0).terms[0], result);
  d.in.operands[1] = d.source(1, source);
  d.in.members = d.source(d.argument_count() - 1, kWord);
}

}  // namespace

bool decode_warp(Decoder& d) {
  if (d.name == "activemask") {
    d.operands(active_mask, kWord, {});
  } else if (d.name == "shfl") {
    collective(d, shuffle, d.take_one({"up", "down", "bfly", "idx"}), kWord, kWord);
    d.in.operands[2] = d.source(2, kWord);
    d.in.operands[3] = d.source(3, kWord);
    const std::vector<Term>& results = d.argument(0).terms;
    d.in.operands[4] = d.destination(results.size() > 1 ? results[1] : Term{.name = "_"}, kPredicate);
  } else if (d.name == "vote") {
    collective(d, vote, d.take_one({"all", "any", "uni", "ballot"}), d.type(), kPredicate);
  } else if (d.name == "redux") {
    const Handler handler = d.type().kind == Type::kSigned ? reduce<int32_t> : reduce<uint32_t>;
    collective(d, handler, d.take_one({"add", "min", "max", "and", "or", "xor"}), kWord, kWord);
  } else if (d.name == "match") {
    collective(d, d.type().bytes == 8 ? match_any<uint64_t> : match_any<uint32_t>, d.take_one({"any"}), kWord,
               d.type());
  } else {
    return false;
  }
  return true;
}

}  // namespace gpusim
