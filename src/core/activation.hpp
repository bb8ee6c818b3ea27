// The activations, written once for a CPU's vectors and a GPU's numbers.
//
// `Math` names the element type `T`, and the type `V` that holds one or more and has arithmetic
// operators. Its functions are `all(T)`, `fma(a, b, c)`, `if_less(a, b, then, otherwise)` and
// `shift_bits(x, places)`, to the left. It may have its own `divide(a, b)`. A CPU's `Math` is in an
// unnamed namespace, so no function here is shared between instruction sets.
//
// A result whose magnitude would be below about 1e-37 (f32) or 1e-298 (f64) only because an
// exponential is so small becomes 0. That keeps subnormal numbers, which are slow, out of the
// steps.
#pragma once

#include "matloom/detail/host_device.hpp"
#include "matloom/options.hpp"

#define MATLOOM_ACTIVATION_STEP MATLOOM_HOST_DEVICE __attribute__((always_inline)) static

namespace matloom {

template <class Math>
class Activations {
  using T = typename Math::T;
  using V = typename Math::V;
  static constexpr bool single = sizeof(T) == 4;

 public:
  /// Each keeps a NaN. For `swiglu` this is the function of the gate.
  template <Activation Which>
  MATLOOM_ACTIVATION_STEP V apply(V x) {
    if constexpr (Which == Activation::none) {
      return x;
    } else if constexpr (Which == Activation::relu) {
      return positive_part(x);
    } else if constexpr (Which == Activation::gelu) {
      return gelu(x);
    } else if constexpr (Which == Activation::gelu_tanh) {
      // (1 + tanh(z)) / 2 is the logistic function of 2z.
      constexpr T linear = static_cast<T>(-1.5957691216057308);  // -2 sqrt(2 / pi)
      constexpr T cubic = static_cast<T>(-0.07135481627260025);  // 0.044715 times that
      return over_one_plus_exp(x, x * polynomial(x * x, cubic, linear));
    } else {
      return over_one_plus_exp(x, -x);
    }
  }

 private:
  MATLOOM_ACTIVATION_STEP V positive_part(V x) { return Math::if_less(x, V{}, V{}, x); }

  MATLOOM_ACTIVATION_STEP V divide(V x, V y) {
    if constexpr (requires { Math::divide(x, y); }) {
      return Math::divide(x, y);
    } else {
      return x / y;
    }
  }

  /// `bound` if `x` is NaN.
  MATLOOM_ACTIVATION_STEP V at_most(V bound, V x) { return Math::if_less(x, bound, x, bound); }

  /// The highest power's coefficient comes first.
  template <class... Rest>
  MATLOOM_ACTIVATION_STEP V polynomial(V x, T highest, Rest... rest) {
    V sum = Math::all(highest);
    ((sum = Math::fma(sum, x, Math::all(rest))), ...);
    return sum;
  }

  /// For y from -85 to 88.7 (f32), or from -700 to 709.7 (f64). It is 2^(n - 1) times 2 e^r, where
  /// n is whole and r = y - n log 2 is small; 2^n itself could overflow.
  MATLOOM_ACTIVATION_STEP V exp(V y) {
    // Adding this rounds to a whole number, and leaves the exponent of 2^(n - 1) in the low bits.
    constexpr T shifter = static_cast<T>(single ? 0x1.8p23 + 126 : 0x1.8p52 + 1022);
    constexpr T log2_of_e = static_cast<T>(1.4426950408889634);
    // log 2 in two parts. The first is so short that n times it is exact.
    constexpr T high = static_cast<T>(single ? 0.693359375 : 0.6931471803691238);
    constexpr T low = static_cast<T>(single ? -2.1219444005469057e-4 : 1.9082149292705877e-10);
    const V shifted = polynomial(y, log2_of_e, shifter);
    const V n = shifted - Math::all(shifter);
    const V r = Math::fma(n, Math::all(-low), Math::fma(n, Math::all(-high), y));
    return twice_exp(r) * Math::shift_bits(shifted, single ? 23 : 52);
  }

  /// A Chebyshev fit for |r| up to half of log 2.
  MATLOOM_ACTIVATION_STEP V twice_exp(V r) {
    if constexpr (single) {
      return polynomial(r, 0.00278525017F, 0.0167264658F, 0.0833331084F, 0.333331533F, 1.0F, 2.0F,
                        2.0F);
    } else {
      return polynomial(r, 5.0200945011389992e-8, 5.52404031820630976e-7, 5.51145365538113924e-6,
                        4.96030421157364104e-5, 3.96825397263431121e-4, 0.00277777778347341611,
                        0.0166666666666600764, 0.0833333333332476411, 0.333333333333333349,
                        1.00000000000000021, 2.0, 2.0);
    }
  }

  /// x / (1 + e^y).
  MATLOOM_ACTIVATION_STEP V over_one_plus_exp(V x, V y) {
    constexpr T largest = static_cast<T>(single ? 88.7 : 709.7);
    const V most = Math::all(largest), least = Math::all(-80);
    const V bounded = at_most(most, Math::if_less(least, y, y, least));
    return Math::if_less(most, y, -V{}, divide(x, Math::all(1) + exp(bounded)));
  }

  /// With s = |x|, gelu is max(x, 0) minus s times the normal distribution's tail beyond s. Unlike
  /// 1 + erf, that cancels nothing where x is negative.
  MATLOOM_ACTIVATION_STEP V gelu(V x) {
    const V most = Math::all(single ? 13 : 37), size = Math::if_less(-x, x, x, -x);
    const V s = at_most(most, size);
    const V t = divide(Math::all(4), s + Math::all(4)), st = s * t;
    const V tail = st * tail_factor(st * Math::all(0.25F)) * exp(s * s * Math::all(-0.5F));
    return positive_part(x) - Math::if_less(size, most, tail, V{});
  }

  /// A Chebyshev fit to the tail divided by (1 - u) e^(-s^2 / 2), where u = s / (s + 4).
  MATLOOM_ACTIVATION_STEP V tail_factor(V u) {
    if constexpr (single) {
      return polynomial(u, 0.0336837523F, -0.0770250272F, -0.0237830404F, 0.17867996F,
                        0.0736693709F, -0.798044421F, 1.30846033F, -1.09576911F, 0.5F);
    } else {
      return polynomial(u, -0.000307524246335612332, 0.00427024040852658123, -0.0237311330002497213,
                        0.0735395791724202555, -0.145759279033612935, 0.200625959558888083,
                        -0.204017181889565684, 0.158487126639576225, -0.0928486929119672323,
                        0.043084013466133331, -0.0199482414824065943, 0.000911592143119274931,
                        0.00522277903718599638, 0.0177857652311452195, -0.00050943510861897469,
                        -0.0544645531538829497, -0.0300792225884985403, 0.179008236905586738,
                        0.0738489191608839069, -0.798076013378809155, 1.30846175678852575,
                        -1.0957691216057307, 0.5);
    }
  }
};

}  // namespace matloom

#undef MATLOOM_ACTIVATION_STEP
