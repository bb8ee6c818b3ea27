// What the mma kernel needs to know of each format:
//   Element, Sum  the types in memory, and of what the store takes;
//   Instruction   the `Engine` that multiplies it;
//   Sums          a lane's share of the engine's square;
//   multiply, sum the functions that add to those sums, and that read one of them.
#pragma once

#include "gpu/device/engine.hpp"
#include "gpu/device/numbers.hpp"
#include "gpu/routes/mma/plan.hpp"

namespace matloom::gpu::MATLOOM_TARGET {

/// Calls `visit(sums, a, b)` for each of the engine's squares in a sub-group's rectangle.
template <class Sums, int Down, int Across, class Fragment, class Visit>
MATLOOM_INLINE void for_each_square(Sums (&sums)[Down][Across], const Fragment (&a)[Down],
                                    const Fragment (&b)[Across], Visit visit) {
  MATLOOM_UNROLL_ENGINE
  for (int i = 0; i < Down; ++i) {
    MATLOOM_UNROLL_ENGINE
    for (int j = 0; j < Across; ++j) visit(sums[i][j], a[i], b[j]);
  }
}

template <class Instruction, int Use = 0, class Sums, class A, class B>
MATLOOM_INLINE void multiply_squares(Sums& sums, const A& a, const B& b) {
  for_each_square(sums, a, b, [](auto& to, const auto& x, const auto& y) {
    Instruction::template multiply<Use>(to, x, y);
  });
}

template <class To, class From, int Count, int Words, class Convert>
MATLOOM_INLINE void convert_each(To (&to)[Count][Words], const From (&from)[Count][Words],
                                 Convert convert) {
#pragma unroll
  for (int i = 0; i < Count * Words; ++i) {
    to[i / Words][i % Words] = convert(from[i / Words][i % Words]);
  }
}

/// A format whose sums are the engine's own.
template <class Stored, class Result, class Multiplier>
struct RealFormat {
  using Element = Stored;
  using Sum = Result;
  using Instruction = Multiplier;
  using Sums = typename Instruction::Sum[lane_sums];

  static MATLOOM_DEVICE Sum sum(const Sums& sums, int i) { return static_cast<Sum>(sums[i]); }
};

/// f32 or f64, summed in f64.
template <class T, int Depth>
struct WideFormat : RealFormat<T, T, Engine<double, Depth>> {
  template <class Sums, int Down, int Across, int Words>
  static MATLOOM_DEVICE void multiply(Sums& sums, const T (&a)[Down][Words],
                                      const T (&b)[Across][Words], const MmaArguments& /*args*/) {
    double wide_a[Down][Words];
    double wide_b[Across][Words];
    convert_each(wide_a, a, [](T x) { return x; });
    convert_each(wide_b, b, [](T x) { return x; });
    multiply_squares<Engine<double, Depth>>(sums, wide_a, wide_b);
  }
};

/// c64 or c128, as four real products in f64.
template <class T, int Depth>
struct ComplexFormat {
  using Element = Complex<T>;
  using Sum = Complex<T>;
  using Instruction = Engine<double, Depth>;
  using Sums = Complex<double[lane_sums]>;

  template <int Down, int Across, int Words>
  static MATLOOM_DEVICE void multiply(Sums (&sums)[Down][Across], const Element (&a)[Down][Words],
                                      const Element (&b)[Across][Words], const MmaArguments& args) {
    Complex<double[Down][Words]> wide_a;
    Complex<double[Across][Words]> wide_b;
    double negated[Across][Words];
    const DeviceProblem& p = args.problem;
    convert_each(wide_a.real, a, [](Element x) { return x.real; });
    convert_each(wide_b.real, b, [](Element x) { return x.real; });
    convert_each(wide_a.imag, a, [&](Element x) { return negate_if(p.conjugate_a, x.imag); });
    convert_each(wide_b.imag, b, [&](Element x) { return negate_if(p.conjugate_b, x.imag); });
    convert_each(negated, wide_b.imag, [](double x) { return -x; });
    const auto to_real = [](Sums& to, const auto& x, const auto& y) {
      Instruction::multiply(to.real, x, y);
    };
    const auto to_imag = [](Sums& to, const auto& x, const auto& y) {
      Instruction::multiply(to.imag, x, y);
    };
    for_each_square(sums, wide_a.real, wide_b.real, to_real);
    for_each_square(sums, wide_a.real, wide_b.imag, to_imag);
    for_each_square(sums, wide_a.imag, negated, to_real);
    for_each_square(sums, wide_a.imag, wide_b.real, to_imag);
  }

  static MATLOOM_DEVICE Sum sum(const Sums& sums, int i) {
    return {static_cast<T>(sums.real[i]), static_cast<T>(sums.imag[i])};
  }

 private:
  /// Flips the sign as an integer, which leaves the f64 units to the products.
  static MATLOOM_DEVICE double negate_if(bool negates, double x) {
    auto halves = detail::bit_cast<Pack<std::uint32_t, 2>>(x);
    halves.at[1] ^= std::uint32_t{negates} << 31;
    return detail::bit_cast<double>(halves);
  }
};

struct Tf32Format : RealFormat<float, float, Engine<float>> {
  template <class Sums, int Down, int Across, int Words>
  static MATLOOM_DEVICE void multiply(Sums& sums, const float (&a)[Down][Words],
                                      const float (&b)[Across][Words],
                                      const MmaArguments& /*args*/) {
    // The engine itself would cut the low bits off.
    std::uint32_t rounded_a[Down][Words];
    std::uint32_t rounded_b[Across][Words];
    convert_each(rounded_a, a, [](float x) { return narrow_to_tf32(x); });
    convert_each(rounded_b, b, [](float x) { return narrow_to_tf32(x); });
    multiply_squares<Instruction>(sums, rounded_a, rounded_b);
  }
};

/// f16 or bf16.
template <class T>
struct HalfFormat : RealFormat<T, float, Engine<T>> {
  template <class Sums, class A, class B>
  static MATLOOM_DEVICE void multiply(Sums& sums, const A& a, const B& b,
                                      const MmaArguments& /*args*/) {
    multiply_squares<Engine<T>>(sums, a, b);
  }
};

struct ByteFormat : RealFormat<std::uint8_t, std::uint32_t, Engine<std::uint8_t>> {
  template <class Sums, class A, class B>
  static MATLOOM_DEVICE void multiply(Sums& sums, const A& a, const B& b,
                                      const MmaArguments& args) {
    if (args.a.is_signed) {
      args.b.is_signed ? multiply_squares<Instruction, signed_a | signed_b>(sums, a, b)
                       : multiply_squares<Instruction, signed_a>(sums, a, b);
    } else {
      args.b.is_signed ? multiply_squares<Instruction, signed_b>(sums, a, b)
                       : multiply_squares<Instruction>(sums, a, b);
    }
  }
};

}  // namespace matloom::gpu::MATLOOM_TARGET
