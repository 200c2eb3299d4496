// Floating-point arithmetic and comparisons. The `.approx` instructions are as exact as the host's library.
#include <xmmintrin.h>

#include <algorithm>
#include <cmath>

#include "ptx/decoder.hpp"
#include "ptx/half.hpp"
#include "ptx/team.hpp"

namespace gpusim {
namespace {

constexpr uint16_t kFlushToZero = 0x8040;

void in_float_mode(Warp& warp, const Instruction& in, Mask lanes) {
  _mm_setcsr(kDefaultFloatMode | in.rounding);
  in.inner(warp, in, lanes);
  _mm_setcsr(kDefaultFloatMode);
}

// A NaN loses to a number, and -0 is less than +0.
template <class T>
T minimum(T a, T b) {
  return b != b || a < b || (a == b && std::copysign(T{1}, a) < 0) ? a : b;
}
template <class T>
T maximum(T a, T b) {
  return b != b || a > b || (a == b && std::copysign(T{1}, a) > 0) ? a : b;
}

// `Form` says how registers hold the values: it turns a lambda on Form::Value into an instruction.
template <class T>
struct Plain {
  using Value = T;
  static void set(Decoder& d, auto lambda) { d.lanewise(lambda); }
};

// One 16-bit value or a pair. Arithmetic is done in float, and always on both halves of the register.
template <class Format>
struct Halves {
  using Value = float;
  template <class Lambda>
  static void set(Decoder& d, Lambda) {
    set<Lambda>(d, &Lambda::operator());
  }

  template <class Lambda, class Result, class... Inputs>
  static void set(Decoder& d, Result (Lambda::*)(Inputs...) const) {
    d.lanewise([](std::conditional_t<true, uint32_t, Inputs>... pairs) {
      if constexpr (std::is_same_v<Result, bool>)
        return Lambda()(Format::decode(pairs)...);
      else
        return uint32_t{Format::encode(Lambda()(Format::decode(pairs >> 16)...))} << 16 |
               Format::encode(Lambda()(Format::decode(pairs)...));
    });
  }
};

template <class Form>
void decode_comparison(Decoder& d) {
  using T = Form::Value;
  if (d.take("eq"))
    Form::set(d, [](T a, T b) { return a == b; });
  else if (d.take("ne"))
    Form::set(d, [](T a, T b) -> bool { return (a < b) | (a > b); });
  else if (d.take("lt"))
    Form::set(d, [](T a, T b) { return a < b; });
  else if (d.take("le"))
    Form::set(d, [](T a, T b) { return a <= b; });
  else if (d.take("gt"))
    Form::set(d, [](T a, T b) { return a > b; });
  else if (d.take("ge"))
    Form::set(d, [](T a, T b) { return a >= b; });
  else if (d.take("equ"))
    Form::set(d, [](T a, T b) { return !((a < b) | (a > b)); });
  else if (d.take("neu"))
    Form::set(d, [](T a, T b) { return a != b; });
  else if (d.take("ltu"))
    Form::set(d, [](T a, T b) { return !(a >= b); });
  else if (d.take("leu"))
    Form::set(d, [](T a, T b) { return !(a > b); });
  else if (d.take("gtu"))
    Form::set(d, [](T a, T b) { return !(a <= b); });
  else if (d.take("geu"))
    Form::set(d, [](T a, T b) { return !(a < b); });
  else if (d.take("num"))
    Form::set(d, [](T a, T b) -> bool { return (a == a) & (b == b); });
  else if (d.take("nan"))
    Form::set(d, [](T a, T b) -> bool { return (a != a) | (b != b); });
}

template <class Form>
void decode_arithmetic(Decoder& d) {
  using T = Form::Value;
  const bool keeps_nan = (d.name == "min" || d.name == "max") && d.take("NaN");
  if (d.name == "setp")
    decode_comparison<Form>(d);
  else if (d.name == "add")
    Form::set(d, [](T a, T b) { return a + b; });
  else if (d.name == "sub")
    Form::set(d, [](T a, T b) { return a - b; });
  else if (d.name == "mul")
    Form::set(d, [](T a, T b) { return a * b; });
  else if (d.name == "fma" || d.name == "mad")
    Form::set(d, [](T a, T b, T c) { return std::fma(a, b, c); });
  else if (d.name == "neg")
    Form::set(d, [](T a) { return -a; });
  else if (d.name == "abs")
    Form::set(d, [](T a) { return std::abs(a); });
  else if (d.name == "min" && keeps_nan)
    Form::set(d, [](T a, T b) { return a != a || b != b ? a + b : minimum(a, b); });
  else if (d.name == "max" && keeps_nan)
    Form::set(d, [](T a, T b) { return a != a || b != b ? a + b : maximum(a, b); });
  else if (d.name == "min")
    Form::set(d, [](T a, T b) { return minimum(a, b); });
  else if (d.name == "max")
    Form::set(d, [](T a, T b) { return maximum(a, b); });
  else if (d.name == "ex2")
    Form::set(d, [](T a) { return std::exp2(a); });
  else if (d.name == "tanh")
    Form::set(d, [](T a) { return std::tanh(a); });
}

// Instructions that have no 16-bit form.
template <class T>
void decode_full_size(Decoder& d) {
  if (d.name == "div")
    d.take("full"), d.lanewise([](T a, T b) { return a / b; });
  else if (d.name == "rcp")
    d.lanewise([](T a) { return 1 / a; });
  else if (d.name == "sqrt")
    d.lanewise([](T a) { return std::sqrt(a); });
  else if (d.name == "rsqrt")
    d.lanewise([](T a) -> T { return 1 / std::sqrt(double{a}); });
  else if (d.name == "lg2")
    d.lanewise([](T a) { return std::log2(a); });
  else if (d.name == "sin")
    d.lanewise([](T a) { return std::sin(a); });
  else if (d.name == "cos")
    d.lanewise([](T a) { return std::cos(a); });
  else if (d.name == "copysign")
    d.lanewise([](T sign, T a) { return std::copysign(a, sign); });
  else if (d.name != "testp")
    decode_arithmetic<Plain<T>>(d);
  else if (d.take("finite"))
    d.lanewise([](T a) { return std::isfinite(a); });
  else if (d.take("infinite"))
    d.lanewise([](T a) { return std::isinf(a); });
  else if (d.take("number"))
    d.lanewise([](T a) { return a == a; });
  else if (d.take("notanumber"))
    d.lanewise([](T a) { return a != a; });
}

}  // namespace

void take_float_modes(Decoder& d, Type result) {
  // In the order of the x86 rounding modes.
  const int rounding =
      std::max({0, d.take_one({"rn", "rm", "rp", "rz"}), d.take_one({"rni", "rmi", "rpi", "rzi"})});
  d.in.rounding = rounding << 13 | (d.take("ftz") ? kFlushToZero : 0);
  if (d.in.rounding && d.in.run) d.in.inner = std::exchange(d.in.run, in_float_mode);
  if (result.kind == Type::kFloat && d.take("sat"))
    for_type<float, double>(result, [&]<class T>() {
      const auto clamp = [](T a) -> T { return a > 1 ? 1 : a > 0 ? a : 0; };
      d.add_after(run_lanewise<decltype(clamp), T, T>, d.in.operands[0], d.in.operands[0]);
    });
}

bool decode_float(Decoder& d) {
  if (d.types.size() != 1 || d.type().is_integer()) return false;
  d.take("approx");
  if (d.type().kind == Type::kFloat) {
    for_type<float, double>(d.type(), [&]<class T>() { decode_full_size<T>(d); });
    take_float_modes(d, d.type());
    return true;
  }
  d.take("rn");
  if (d.type().kind == Type::kHalf) decode_arithmetic<Halves<F16>>(d);
  if (d.type().kind == Type::kBfloat) decode_arithmetic<Halves<Bf16>>(d);
  return true;
}

}  // namespace gpusim
