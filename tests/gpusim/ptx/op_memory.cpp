// Loads, stores, atomics, asynchronous copies, and conversions between state spaces.
// Operand 0 is the address, and the values follow.
#include <algorithm>
#include <cstring>

#include "driver/memory.hpp"
#include "ptx/decoder.hpp"
#include "ptx/team.hpp"

namespace gpusim {
namespace {

template <class T>
void load(Warp& warp, const Instruction& in, Mask lanes) {
  const uint32_t bytes = in.count * sizeof(T);
  Places places;
  locate(warp, in, {in.space, bytes, false}, in.operands[0], in.immediate, lanes, places);
  if (in.ordered)
    ++warp.polls;
  else if (places.shared)
    warp.team->shared.read(warp, in, places.at, places.shared, bytes);
  for (int i = 0; i < in.count; ++i) {
    Slot<T>* values = warp.row<Slot<T>>(in.operands[1 + i]);
    // NOLINTNEXTLINE(bugprone-signed-char-misuse): ld.s8 extends the sign.
    const auto get = [&](int lane) { values[lane] = reinterpret_cast<const T*>(places.at[lane])[i]; };
    if (lanes != kAllLanes)
      for (int lane : Lanes(lanes)) get(lane);
    else
#pragma GCC unroll 8
      for (int lane = 0; lane < kWarpSize; ++lane) get(lane);
  }
}

template <class T>
void store(Warp& warp, const Instruction& in, Mask lanes) {
  const uint32_t bytes = in.count * sizeof(T);
  Places places;
  locate(warp, in, {in.space, bytes, true}, in.operands[0], in.immediate, lanes, places);
  for (int i = 0; i < in.count; ++i) {
    const Source<T> values(warp, in.operands[1 + i]);
    const Mask watched = in.ordered ? 0 : places.shared;
    for (int lane : Lanes(lanes)) {
      std::byte* place = places.at[lane] + i * sizeof(T);
      if (watched >> lane & 1)
        warp.team->shared.write(warp, in, lane, place, values[lane]);
      else
        *reinterpret_cast<T*>(place) = values[lane];
    }
  }
}

void take_address(Decoder& d, size_t index) {
  d.ignore({"weak", "cta", "gpu", "sys", "cluster", "nc", "ca", "cg", "cs", "lu", "cv", "wb", "wt",
            "L1::", "L2::"});
  d.in.ordered = d.take_one({"volatile", "relaxed", "acquire", "release", "acq_rel"}) >= 0;
  d.in.space = d.take_space();
  // Only a kernel's own parameters are in kParam.
  const Term& base = d.terms(index, 1)[0];
  if (d.in.space == Space::kParam &&
      (base.kind == Term::kVariable ? base.space == Space::kLocal : !d.function.is_kernel))
    d.in.space = Space::kLocal;
  d.in.operands[0] = d.address(index);
  d.in.immediate = d.argument(index).offset;
}

void decode_transfer(Decoder& d, bool loads) {
  take_address(d, loads);
  d.in.count = d.take("v4") ? 4 : d.take("v2") ? 2 : 1;
  const Type type = d.type();
  for (int i = 1; const Term& value : d.terms(!loads, d.in.count))
    d.in.operands[i++] = loads ? d.destination(value, type) : d.source(value, type);
  const bool extends_sign = loads && type.kind == Type::kSigned && type.bytes < 4;
  if (extends_sign)
    d.in.run = type.bytes == 1 ? load<int8_t> : load<int16_t>;
  else
    for_type<uint8_t, uint16_t, uint32_t, uint64_t>(
        {Type::kBits, type.bytes}, [&]<class T>() { d.in.run = loads ? load<T> : store<T>; });
}

// In the order of the modifiers in decode_atomic.
enum Atomic : uint8_t {
  kAdd,
  kMin,
  kMax,
  kExchange,
  kCompareAndSwap,
  kAnd,
  kOr,
  kXor,
  kIncrement,
  kDecrement
};

template <class T>
T combine(int operation, T old, T b, T c) {
  switch (operation) {
    case kAdd: return old + b;
    case kMin: return std::min(old, b);
    case kMax: return std::max(old, b);
    case kExchange: return b;
    case kCompareAndSwap: return old == b ? c : old;
    case kIncrement: return old >= b ? 0 : old + 1;
    case kDecrement: return old == 0 || old > b ? b : old - 1;
    default: break;
  }
  if constexpr (std::is_integral_v<T>)
    return operation == kAnd ? old & b : operation == kOr ? old | b : old ^ b;
  return old;
}

// Kernels with atomics run on one host thread, so plain accesses will do.
template <class T>
void atomic(Warp& warp, const Instruction& in, Mask lanes) {
  Places places;
  locate(warp, in, {in.space, sizeof(T), true}, in.operands[0], in.immediate, lanes, places);
  ++warp.polls;
  // These may take or release a lock, which orders other accesses as a barrier does.
  if (in.mode == kExchange || in.mode == kCompareAndSwap) warp.team->shared.synchronize();
  const Source<T> b(warp, in.operands[2]), c(warp, in.operands[3]);
  for (int lane : Lanes(lanes)) {
    T& place = *reinterpret_cast<T*>(places.at[lane]);
    warp.row<Slot<T>>(in.operands[1])[lane] = std::exchange(place, combine(in.mode, place, b[lane], c[lane]));
  }
}

void decode_atomic(Decoder& d) {
  const bool returns = d.name == "atom";
  take_address(d, returns);
  const int operation = d.take_one({"add", "min", "max", "exch", "cas", "and", "or", "xor", "inc", "dec"});
  require(operation >= 0);
  d.in.mode = operation;
  d.in.operands[1] = d.destination(returns ? d.terms(0, 1)[0] : Term{.name = "_"}, d.type());
  d.in.operands[2] = d.source(returns + 1, d.type());
  d.in.operands[3] = operation == kCompareAndSwap ? d.source(returns + 2, d.type()) : d.in.operands[2];
  for_type<uint16_t, uint32_t, int32_t, uint64_t, int64_t, float, double>(
      d.type(), [&]<class T>() { d.in.run = atomic<T>; });
  d.function.has_atomics = true;
}

// Operands: the target, the source, how many bytes to read (the rest are zeros), and the source's offset.
// Until a wait covers the copy, its target holds NaN: on a GPU it could hold either the old or the new data.
template <uint32_t kBytes>
void start_copy(Warp& warp, const Instruction& in, Mask lanes) {
  const uint32_t* sizes = warp.row<uint32_t>(in.operands[2]);
  const int64_t source_offset = *warp.row<int64_t>(in.operands[3]);
  Mask whole = 0;
  for (int lane : Lanes(lanes)) whole |= Mask{sizes[lane] == kBytes} << lane;
  Places to, from;
  locate(warp, in, {Space::kShared, kBytes, true}, in.operands[0], in.immediate, lanes, to);
  if (whole) locate(warp, in, {Space::kGlobal, kBytes, false}, in.operands[1], source_offset, whole, from);

  for (int lane : Lanes(lanes)) {
    PendingCopy& copy = warp.copies.emplace_back(
        PendingCopy{to.at[lane], warp.committed_groups[lane], uint8_t(lane), kBytes / 4, {}});
    if (const uint32_t size = sizes[lane]; size == kBytes) {
      std::memcpy(copy.data, from.at[lane], kBytes);
    } else if (size) {
      const uint64_t address = warp.row<uint64_t>(in.operands[1])[lane] + source_offset;
      if (size > kBytes) warp.fault(in, lane, format("the source size %u exceeds the copy size", size));
      if (address % kBytes)
        warp.fault(in, lane, format("misaligned read of %u bytes at %#lx", kBytes, address));
      std::memcpy(copy.data, locate(warp, in, {Space::kGlobal, size, false}, address, lane), size);
    }
    for (uint32_t at = 0; at < kBytes; at += 4)
      warp.team->shared.write(warp, in, lane, copy.to + at, kFreshByte * 0x01010101u);
  }
}

void commit_copies(Warp& warp, const Instruction&, Mask lanes) {
  for (int lane : Lanes(lanes)) ++warp.committed_groups[lane];
}

// Lands all committed groups but the newest `immediate`.
void await_copies(Warp& warp, const Instruction& in, Mask lanes) {
  std::erase_if(warp.copies, [&](const PendingCopy& copy) {
    if (!(lanes >> copy.lane & 1) || copy.group + in.immediate >= warp.committed_groups[copy.lane])
      return false;
    for (int i = 0; i < copy.words; ++i)
      warp.team->shared.write(warp, in, copy.lane, copy.to + sizeof(uint32_t) * i, copy.data[i]);
    return true;
  });
}

uint64_t literal(const Decoder& d, size_t index) {
  const Term& term = d.terms(index, 1)[0];
  require(term.kind == Term::kNumber);
  return term.value.bits;
}

void size_unless_ignored(Warp& warp, const Instruction& in, Mask lanes) {
  const Source<bool> ignored(warp, in.operands[1]);
  set_lanes<uint32_t>(warp, in.operands[0], lanes,
                      [&](int lane) { return ignored[lane] ? 0 : in.immediate; });
}

void decode_copy(Decoder& d) {
  require(d.take("async"));
  if (d.take("commit_group")) {
    d.in.run = commit_copies;
  } else if (d.take("wait_group")) {
    d.in.run = await_copies;
    d.in.immediate = literal(d, 0);
  } else if (d.take("wait_all")) {
    d.add_before(commit_copies, {}, {});
    d.in.run = await_copies;
  } else {
    require(d.take("global"));
    take_address(d, 0);
    const uint64_t bytes = literal(d, 2);
    require(d.in.space == Space::kShared && (bytes == 4 || bytes == 8 || bytes == 16) &&
            d.argument_count() <= 4);
    d.in.run = bytes == 4 ? start_copy<4> : bytes == 8 ? start_copy<8> : start_copy<16>;
    d.in.operands[1] = d.address(1);
    d.in.operands[3] = d.constant(kTypeOf<int64_t>, d.argument(1).offset);
    const Term& size = d.terms(d.argument_count() - 1, 1)[0];
    if (size.kind == Term::kRegister && size.size == 0)
      d.add_before(size_unless_ignored, d.in.operands[2] = add_register(d.function, 4),
                   d.source(size, kTypeOf<bool>), bytes);
    else
      d.in.operands[2] = d.source(size, kTypeOf<uint32_t>);
  }
}

void decode_space_change(Decoder& d) {
  using U = uint64_t;
  const bool to_generic = !d.take("to");
  const U base = window(d.take_space());
  d.in.operands[1] = d.source(1, kTypeOf<U>);
  if (d.name == "isspacep") {
    const auto inside = [](U address, U start) { return address >> kWindowShift == start >> kWindowShift; };
    d.in.run = run_lanewise<decltype(inside), bool, U, U>;
    d.in.operands[0] = d.destination(0, kTypeOf<bool>);
    d.in.operands[2] = d.constant(kTypeOf<U>, base);
  } else {
    require(d.type().bytes == 8);
    d.in.run = run_lanewise<std::plus<U>, U, U, U>;
    d.in.operands[0] = d.destination(0, kTypeOf<U>);
    d.in.operands[2] = d.constant(kTypeOf<U>, to_generic ? base : -base);
  }
}

}  // namespace

bool decode_memory(Decoder& d) {
  if (d.name == "ld" || d.name == "ldu" || d.name == "st")
    decode_transfer(d, d.name != "st");
  else if (d.name == "atom" || d.name == "red")
    decode_atomic(d);
  else if (d.name == "cp")
    decode_copy(d);
  else if (d.name == "cvta" || d.name == "isspacep")
    decode_space_change(d);
  else
    return false;
  return true;
}

}  // namespace gpusim
