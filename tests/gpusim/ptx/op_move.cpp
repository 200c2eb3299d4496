// Moves and selections, special registers, and the logic of predicates.
#include "ptx/decoder.hpp"
#include "ptx/team.hpp"

namespace gpusim {
namespace {

template <class Read>
void read_special(Warp& warp, const Instruction& in, Mask lanes) {
  set_lanes<uint32_t>(warp, in.operands[0], lanes, [&](int lane) { return Read()(warp, lane); });
}

template <class Read>
Handler special(Read) {
  return read_special<Read>;
}

uint32_t coordinate(uint64_t index, const std::array<uint32_t, 3>& extent, int axis) {
  if (index < extent[0]) return axis == 0 ? index : 0;
  for (int i = 0; i < axis; ++i) index /= extent[i];
  return index % extent[axis];
}

template <int kAxis>
Handler special_with_axis(std::string_view name) {
  if (name == "%tid")
    return special([](const Warp& w, int lane) {
      return coordinate(w.index * kWarpSize + lane, w.team->launch().block, kAxis);
    });
  if (name == "%ctaid")
    return special(
        [](const Warp& w, int) { return coordinate(w.team->index(), w.team->launch().grid, kAxis); });
  if (name == "%ntid") return special([](const Warp& w, int) { return w.team->launch().block[kAxis]; });
  if (name == "%nctaid") return special([](const Warp& w, int) { return w.team->launch().grid[kAxis]; });
  return nullptr;
}

template <class Logic>
void on_predicates(Warp& warp, const Instruction& in, Mask lanes) {
  set_predicate(warp, in.operands[0], lanes,
                Logic()(*warp.row<Mask>(in.operands[1]), *warp.row<Mask>(in.operands[2])));
}

bool decode_predicate_logic(Decoder& d) {
  constexpr Type kPredicate = kTypeOf<bool>;
  if (d.name == "and")
    d.operands(on_predicates<std::bit_and<>>, kPredicate, {kPredicate, kPredicate});
  else if (d.name == "or")
    d.operands(on_predicates<std::bit_or<>>, kPredicate, {kPredicate, kPredicate});
  else if (d.name == "xor")
    d.operands(on_predicates<std::bit_xor<>>, kPredicate, {kPredicate, kPredicate});
  else if (d.name == "mov" || d.name == "not") {
    d.operands(on_predicates<std::bit_xor<>>, kPredicate, {kPredicate});
    d.in.operands[2] = d.constant(kPredicate, d.name == "not");
  } else
    return false;
  return true;
}

// Operand 0 is the whole, and its parts follow, lowest first.
template <class Whole>
void pack(Warp& warp, const Instruction& in, Mask lanes) {
  const int bits = 8 * in.mode;
  Whole whole[kWarpSize] = {};
  for (int i = 0; i < in.count; ++i) {
    const uint32_t *part = warp.row<uint32_t>(in.operands[1 + i]), kept = ~0u >> (32 - bits);
    for (int lane = 0; lane < kWarpSize; ++lane) whole[lane] |= Whole{part[lane] & kept} << i * bits;
  }
  set_lanes<Whole>(warp, in.operands[0], lanes, [&](int lane) { return whole[lane]; });
}

template <class Whole>
void unpack(Warp& warp, const Instruction& in, Mask lanes) {
  const Whole* whole = warp.row<Whole>(in.operands[0]);
  for (int i = 0, bits = 8 * in.mode; i < in.count; ++i)
    set_lanes<uint32_t>(warp, in.operands[1 + i], lanes, [&](int lane) { return whole[lane] >> i * bits; });
}

void decode_packing(Decoder& d) {
  const bool packs = d.argument(1).terms.size() > 1, wide = d.type().bytes == 8;
  const std::vector<Term>& parts = d.argument(packs).terms;
  require((parts.size() == 2 || parts.size() == 4) && int(parts.size()) <= d.type().bytes);
  const Type part{Type::kBits, d.type().bytes / int(parts.size())};
  d.in.count = parts.size();
  d.in.mode = part.bytes;
  d.in.operands[0] = packs ? d.destination(0, d.type()) : d.source(1, d.type());
  for (size_t i = 0; i < parts.size(); ++i)
    d.in.operands[1 + i] = packs ? d.source(parts[i], part) : d.destination(parts[i], part);
  d.in.run = packs ? (wide ? pack<uint64_t> : pack<uint32_t>) : (wide ? unpack<uint64_t> : unpack<uint32_t>);
}

// These only move bits, so the type matters just for its size and for reading a literal.
template <class Word>
void decode_copy(Decoder& d) {
  const auto copy = [](Word a) { return a; };
  const auto select = [](Word a, Word b, bool first) { return (a & -Word(first)) | (b & ~-Word(first)); };
  if (d.name == "mov")
    d.operands(run_lanewise<decltype(copy), Word, Word>, d.type(), {d.type()});
  else
    d.operands(run_lanewise<decltype(select), Word, Word, Word, bool>, d.type(),
               {d.type(), d.type(), kTypeOf<bool>});
}

}  // namespace

Handler special_register(std::string_view name) {
  if (name.ends_with(".x")) return special_with_axis<0>(name.substr(0, name.size() - 2));
  if (name.ends_with(".y")) return special_with_axis<1>(name.substr(0, name.size() - 2));
  if (name.ends_with(".z")) return special_with_axis<2>(name.substr(0, name.size() - 2));
  if (name == "%laneid") return special([](const Warp&, int lane) { return uint32_t(lane); });
  if (name == "%warpid") return special([](const Warp& w, int) { return uint32_t(w.index); });
  if (name == "%lanemask_eq") return special([](const Warp&, int lane) { return 1u << lane; });
  if (name == "%lanemask_lt") return special([](const Warp&, int lane) { return ~(~0u << lane); });
  if (name == "%lanemask_le") return special([](const Warp&, int lane) { return ~(~1u << lane); });
  if (name == "%lanemask_gt") return special([](const Warp&, int lane) { return ~1u << lane; });
  if (name == "%lanemask_ge") return special([](const Warp&, int lane) { return ~0u << lane; });
  if (name == "%dynamic_smem_size")
    return special([](const Warp& w, int) { return w.team->launch().dynamic_shared_bytes; });
  // There is no time here, and one multiprocessor.
  if (name == "%clock" || name == "%clock64" || name == "%globaltimer" || name == "%smid")
    return special([](const Warp&, int) { return 0u; });
  return nullptr;
}

bool decode_move(Decoder& d) {
  if (d.types.size() != 1) return false;
  if (d.type().kind == Type::kPredicate) return decode_predicate_logic(d);
  if (d.name != "mov" && d.name != "selp") return false;
  if (d.name == "mov" && d.argument(0).terms.size() + d.argument(1).terms.size() > 2)
    decode_packing(d);
  else if (d.type().bytes == 8)
    decode_copy<uint64_t>(d);
  else
    decode_copy<uint32_t>(d);
  return true;
}

}  // namespace gpusim
