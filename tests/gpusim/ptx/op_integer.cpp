// Integer arithmetic, comparisons and bit operations. Signed overflow wraps: the build uses -fwrapv.
#include <algorithm>

#include "ptx/decoder.hpp"

namespace gpusim {
namespace {

template <class T>
constexpr uint32_t kBits = 8 * sizeof(T);
template <class T>
using Unsigned = std::make_unsigned_t<T>;

template <class Signed, class Not, class T>
using LikeSign = std::conditional_t<std::is_signed_v<T>, Signed, Not>;
template <class T>
using Wide = std::conditional_t<
    sizeof(T) == 2, LikeSign<int32_t, uint32_t, T>,
    std::conditional_t<sizeof(T) == 4, LikeSign<int64_t, uint64_t, T>, LikeSign<__int128, __uint128_t, T>>>;

template <class T>
T high_product(T a, T b) {
  return Wide<T>(a) * Wide<T>(b) >> kBits<T>;
}

// add.cc, addc, sub.cc, subc, mad.cc and madc. For a subtraction, the flag is a borrow.
enum CarryMode : uint8_t { kCarryIn = 1, kCarryOut = 2, kSubtract = 4, kLowProduct = 8, kHighProduct = 16 };

template <class T>
void with_carry(Warp& warp, const Instruction& in, Mask lanes) {
  for (int lane : Lanes(lanes)) {
    const auto operand = [&](int i) { return warp.row<T>(in.operands[i])[lane]; };
    Unsigned<T> a = operand(1), b = operand(2);
    if (in.mode & (kLowProduct | kHighProduct))
      a = in.mode & kLowProduct ? a * b : high_product<T>(a, b), b = operand(3);
    const __uint128_t carry = in.mode & kCarryIn ? warp.carry >> lane & 1 : 0;
    const __uint128_t sum = in.mode & kSubtract ? a - carry - b : a + carry + b;
    warp.row<T>(in.operands[0])[lane] = sum;
    if (in.mode & kCarryOut) warp.carry = (warp.carry & ~(1u << lane)) | Mask(sum >> kBits<T> & 1) << lane;
  }
}

bool decode_carry(Decoder& d) {
  const bool carry_in = d.name == "addc" || d.name == "subc" || d.name == "madc", carry_out = d.take("cc");
  if (!carry_in && !carry_out) return false;
  d.in.mode = carry_in * kCarryIn | carry_out * kCarryOut | d.name.starts_with("sub") * kSubtract;
  for_type<uint32_t, int32_t, uint64_t, int64_t>(d.type(), [&]<class T>() {
    if (!d.name.starts_with("mad")) return d.operands(with_carry<T>, d.type(), {d.type(), d.type()});
    d.in.mode |= d.take("hi") ? kHighProduct : (d.take("lo"), kLowProduct);
    d.operands(with_carry<T>, d.type(), {d.type(), d.type(), d.type()});
  });
  return true;
}

template <class T>
void decode_product(Decoder& d) {
  const bool adds = d.name == "mad";
  using U = Unsigned<T>;
  if (d.take("lo")) {
    if (adds)
      d.lanewise([](U a, U b, U c) -> U { return a * b + c; });
    else
      d.lanewise([](U a, U b) -> U { return a * b; });
  } else if (d.take("hi")) {
    if (adds)
      d.lanewise([](T a, T b, T c) -> T { return high_product(a, b) + c; });
    else
      d.lanewise([](T a, T b) { return high_product(a, b); });
  } else if constexpr (sizeof(T) < 8) {
    require(d.take("wide"));
    if (adds)
      d.lanewise([](T a, T b, Wide<T> c) -> Wide<T> { return Wide<T>(a) * b + c; });
    else
      d.lanewise([](T a, T b) -> Wide<T> { return Wide<T>(a) * b; });
  }
}

template <class T>
void decode_integer_comparison(Decoder& d) {
  if (d.take("lt") || d.take("lo"))
    d.lanewise([](T a, T b) { return a < b; });
  else if (d.take("le") || d.take("ls"))
    d.lanewise([](T a, T b) { return a <= b; });
  else if (d.take("gt") || d.take("hi"))
    d.lanewise([](T a, T b) { return a > b; });
  else if (d.take("ge") || d.take("hs"))
    d.lanewise([](T a, T b) { return a >= b; });
  else if (d.take("eq"))
    d.lanewise([](T a, T b) { return a == b; });
  else if (d.take("ne"))
    d.lanewise([](T a, T b) { return a != b; });
}

template <class T>
T extract_field(T a, uint32_t position, uint32_t length) {
  position &= 0xff, length &= 0xff;
  if (length == 0) return 0;
  if (position >= kBits<T>) return std::is_signed_v<T> ? a >> (kBits<T> - 1) : 0;
  length = std::min(length, kBits<T> - position);
  return T(a << (kBits<T> - position - length)) >> (kBits<T> - length);
}

// The position of the highest bit that differs from the sign, or all ones.
template <class T>
uint32_t highest_bit(T a) {
  return std::bit_width(Unsigned<T>(a < 0 ? ~a : a)) - 1;
}

// Instructions for which the sign matters. Division by zero is unspecified; here it gives all ones.
template <class T>
void decode_by_sign(Decoder& d) {
  constexpr bool kSigned = std::is_signed_v<T>;
  if (d.name == "mul" || d.name == "mad")
    decode_product<T>(d);
  else if (d.name == "setp")
    decode_integer_comparison<T>(d);
  else if (d.name == "div")
    d.lanewise([](T a, T b) -> T { return b == 0 ? -1 : kSigned && b == T(-1) ? -a : a / b; });
  else if (d.name == "rem")
    d.lanewise([](T a, T b) -> T { return b == 0 ? -1 : kSigned && b == T(-1) ? 0 : a % b; });
  else if (d.name == "abs")
    d.lanewise([](T a) -> T { return a < 0 ? -a : a; });
  else if (d.name == "min")
    d.lanewise([](T a, T b) -> T { return a < b ? a : b; });
  else if (d.name == "max")
    d.lanewise([](T a, T b) -> T { return a > b ? a : b; });
  else if (d.name == "bfe")
    d.lanewise([](T a, uint32_t position, uint32_t length) { return extract_field(a, position, length); });
  else if (d.name == "bfind" && d.take("shiftamt"))
    d.lanewise([](T a) { return highest_bit(a) == ~0u ? ~0u : kBits<T> - 1 - highest_bit(a); });
  else if (d.name == "bfind")
    d.lanewise([](T a) { return highest_bit(a); });
  else if (d.name == "shr")
    d.lanewise([](T a, uint32_t n) -> T {
      return (a >> std::min(n, kBits<T> - 1)) & (kSigned ? T(-1) : T(-T(n < kBits<T>)));
    });
}

template <class U>
bool decode_signless(Decoder& d) {
  if (d.name == "add")
    d.lanewise([](U a, U b) -> U { return a + b; });
  else if (d.name == "sub")
    d.lanewise([](U a, U b) -> U { return a - b; });
  else if (d.name == "neg")
    d.lanewise([](U a) -> U { return -a; });
  else if (d.name == "and")
    d.lanewise([](U a, U b) -> U { return a & b; });
  else if (d.name == "or")
    d.lanewise([](U a, U b) -> U { return a | b; });
  else if (d.name == "xor")
    d.lanewise([](U a, U b) -> U { return a ^ b; });
  else if (d.name == "not")
    d.lanewise([](U a) -> U { return ~a; });
  else if (d.name == "shl")
    d.lanewise([](U a, uint32_t n) -> U { return (a << (n & (kBits<U> - 1))) & -U(n < kBits<U>); });
  else if (d.name == "popc")
    d.lanewise([](U a) -> uint32_t { return std::popcount(a); });
  else if (d.name == "clz")
    d.lanewise([](U a) -> uint32_t { return std::countl_zero(a); });
  else if (d.name == "brev")
    d.lanewise([](U a) {
      U reversed = 0;
      for (uint32_t i = 0; i < kBits<U>; ++i) reversed = reversed << 1 | (a >> i & 1);
      return reversed;
    });
  else if (d.name == "bfi")
    d.lanewise([](U field, U base, uint32_t position, uint32_t length) -> U {
      position &= 0xff, length &= 0xff;
      if (position >= kBits<U>) return base;
      const U chosen = (length >= kBits<U> ? U(-1) : U((U{1} << length) - 1)) << position;
      return (base & ~chosen) | (field << position & chosen);
    });
  else
    return false;
  return true;
}

uint64_t join(uint32_t low, uint32_t high) { return uint64_t{high} << 32 | low; }

// Instructions that exist only for 32 bits.
bool decode_word(Decoder& d) {
  using U = uint32_t;
  if (d.name == "shf") {
    const bool left = d.take("l") || (require(d.take("r")), false),
               wraps = d.take("wrap") || (require(d.take("clamp")), false);
    if (left && wraps)
      d.lanewise([](U a, U b, U n) -> U { return join(a, b) << n % 32 >> 32; });
    else if (left)
      d.lanewise([](U a, U b, U n) -> U { return join(a, b) << std::min(n, 32u) >> 32; });
    else if (wraps)
      d.lanewise([](U a, U b, U n) -> U { return join(a, b) >> n % 32; });
    else
      d.lanewise([](U a, U b, U n) -> U { return join(a, b) >> std::min(n, 32u); });
  } else if (d.name == "prmt") {
    d.lanewise([](U a, U b, U selectors) {
      U result = 0;
      for (int i = 0; i < 4; ++i, selectors >>= 4) {
        const int8_t byte = join(a, b) >> 8 * (selectors & 7);
        result |= U(uint8_t(selectors & 8 ? byte >> 7 : byte)) << 8 * i;
      }
      return result;
    });
  } else if (d.name == "lop3") {
    d.lanewise([](U a, U b, U c, U table) {
      U result = 0;
      for (int i = 0; i < 8; ++i)
        result |= -(table >> i & 1) & (i & 4 ? a : ~a) & (i & 2 ? b : ~b) & (i & 1 ? c : ~c);
      return result;
    });
  } else if (d.name == "mul24") {
    require(d.take("lo"));
    for_type<uint32_t, int32_t>(d.type(), [&]<class T>() {
      d.lanewise([](T a, T b) -> T { return (a << 8 >> 8) * (b << 8 >> 8); });
    });
  } else {
    return false;
  }
  return true;
}

template <class T, class Lambda>
void on_pairs(Decoder& d, Lambda) {
  d.lanewise([](uint32_t a, uint32_t b) {
    return uint32_t(Lambda()(T(a >> 16), T(b >> 16))) << 16 | uint16_t(Lambda()(T(a), T(b)));
  });
}

// Two 16-bit integers in one register.
template <class T>
bool decode_pair(Decoder& d) {
  if (d.name == "add")
    on_pairs<T>(d, [](T a, T b) -> T { return a + b; });
  else if (d.name == "min")
    on_pairs<T>(d, [](T a, T b) { return std::min(a, b); });
  else if (d.name == "max")
    on_pairs<T>(d, [](T a, T b) { return std::max(a, b); });
  return true;
}

}  // namespace

bool decode_integer(Decoder& d) {
  if (d.take("s16x2")) return decode_pair<int16_t>(d);
  if (d.take("u16x2")) return decode_pair<uint16_t>(d);
  if (d.types.size() != 1 || !d.type().is_integer()) return false;
  if (decode_carry(d) || decode_word(d)) return true;
  for_type<uint16_t, int16_t, uint32_t, int32_t, uint64_t, int64_t>(d.type(), [&]<class T>() {
    if (!decode_signless<Unsigned<T>>(d)) decode_by_sign<T>(d);
  });
  return true;
}

}  // namespace gpusim
