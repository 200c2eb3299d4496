// cvt. The host's rounding mode, which take_float_modes sets, does most of the work.
#include <cmath>
#include <limits>

#include "ptx/decoder.hpp"
#include "ptx/half.hpp"

namespace gpusim {
namespace {

void for_integer(Type type, auto body) {
  for_type<uint8_t, int8_t, uint16_t, int16_t, uint32_t, int32_t, uint64_t, int64_t>(type, body);
}

// Out of range saturates. A NaN gives 0, or just the top bit if either side has 64 bits.
template <class To, class From>
To to_integer(From value) {
  using Limits = std::numeric_limits<To>;
  const From whole = std::nearbyint(value);
  if (whole != whole) return sizeof(To) == 8 || sizeof(From) == 8 ? To(To{1} << (8 * sizeof(To) - 1)) : 0;
  return whole <= From(Limits::min())   ? Limits::min()
         : whole >= From(Limits::max()) ? Limits::max()
                                        : To(whole);
}

bool rounds_to_integer(const Decoder& d) {
  for (const char* mode : {".rni", ".rzi", ".rmi", ".rpi"})
    if (d.statement.opcode.find(mode) != std::string_view::npos) return true;
  return false;
}

template <class From>
void from_integer(Decoder& d, Type to) {
  if (to.kind == Type::kHalf)
    d.lanewise([](From a) { return F16::encode(double(a)); });
  else if (to.kind == Type::kFloat)
    for_type<float, double>(to, [&]<class To>() { d.lanewise([](From a) { return To(a); }); });
  else
    for_integer(to, [&]<class To>() { d.lanewise([](From a) { return To(a); }); });
}

// To BF16 and TF32, and to pairs, in which the first source becomes the upper half.
void to_short_float(Decoder& d, Type to) {
  const int rounding = d.take_one({"rn", "rz", "rna"});
  if (to.kind == Type::kTf32) {
    if (rounding == 0) d.lanewise([](float a) { return Tf32::ties_to_even(a); });
    if (rounding == 1) d.lanewise([](float a) { return Tf32::toward_zero(a); });
    if (rounding == 2) d.lanewise([](float a) { return Tf32::ties_away(a); });
  } else if (to.kind == Type::kHalf) {
    if (rounding == 0)
      d.lanewise([](float a, float b) { return uint32_t{F16::encode(a)} << 16 | F16::encode(b); });
  } else if (to.bytes == 4) {
    if (rounding == 0)
      d.lanewise([](float a, float b) { return uint32_t{Bf16::encode(a)} << 16 | Bf16::encode(b); });
    if (rounding == 1)
      d.lanewise([](float a, float b) {
        return Shortened<16>::toward_zero(a) | Shortened<16>::toward_zero(b) >> 16;
      });
  } else {
    if (rounding == 0) d.lanewise([](float a) { return Bf16::encode(a); });
    if (rounding == 1) d.lanewise([](float a) { return Shortened<16>::toward_zero(a) >> 16; });
  }
}

template <class From>
void from_float(Decoder& d, Type to) {
  if (to.is_integer())
    d.take("sat"), for_integer(to, [&]<class To>() { d.lanewise([](From a) { return to_integer<To>(a); }); });
  else if (to == Type{Type::kHalf, 2})
    d.lanewise([](From a) { return F16::encode(a); });
  else if (rounds_to_integer(d))
    d.lanewise([](From a) { return std::nearbyint(a); });
  else
    for_type<float, double>(to, [&]<class To>() { d.lanewise([](From a) { return To(a); }); });
}

template <class Format>
void from_half(Decoder& d, Type to) {
  if (to == d.type(1))
    d.lanewise([](uint16_t a) { return Format::encode(std::nearbyint(Format::decode(a))); });
  else if (to.is_integer())
    for_integer(
        to, [&]<class To>() { d.lanewise([](uint16_t a) { return to_integer<To>(Format::decode(a)); }); });
  else
    for_type<float, double>(
        to, [&]<class To>() { d.lanewise([](uint16_t a) { return To(Format::decode(a)); }); });
}

}  // namespace

bool decode_convert(Decoder& d) {
  if (d.name != "cvt") return false;
  const Type to = d.type(0), from = d.type(1);
  if (from == kTypeOf<float> &&
      (to.kind == Type::kTf32 || to.kind == Type::kBfloat || to == Type{Type::kHalf, 4})) {
    to_short_float(d, to);
    return true;
  }
  if (from.is_integer())
    for_integer(from, [&]<class From>() { from_integer<From>(d, to); });
  else if (from.kind == Type::kHalf)
    from_half<F16>(d, to);
  else if (from.kind == Type::kBfloat)
    from_half<Bf16>(d, to);
  else
    for_type<float, double>(from, [&]<class From>() { from_float<From>(d, to); });
  take_float_modes(d, to);
  return true;
}

}  // namespace gpusim
