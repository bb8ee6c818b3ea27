// Sums on the device, and their conversions from and to the types of elements. A sum is a float, a
// double, a `Complex` of either, or an unsigned integer of 32 or 64 bits.
#pragma once

#include <cstdint>
#include <type_traits>

#include "core/dtype.hpp"
#include "gpu/device/intrinsics.hpp"

namespace matloom::gpu::MATLOOM_TARGET {

/// The widest real type that the chip has.
using Widest = std::conditional_t<has_f64, double, float>;

template <class T>
struct Complex {
  T real;
  T imag;
};

template <class T>
inline constexpr bool is_complex_sum = false;
template <class T>
inline constexpr bool is_complex_sum<Complex<T>> = true;

/// Calls `visit(T{})` with the sum that `sum_type` names.
template <class Visit>
auto with_sum(DType sum, Visit visit) {
  switch (sum) {
    case DType::f32: return visit(float{});
    case DType::f64: return visit(double{});
    case DType::c64: return visit(Complex<float>{});
    case DType::c128: return visit(Complex<double>{});
    case DType::u32: return visit(std::uint32_t{});
    default: return visit(std::uint64_t{});
  }
}

template <class T>
MATLOOM_INLINE T widen(T x) {
  return x;
}

MATLOOM_INLINE float widen(bf16 x) { return x; }

template <class Half>
MATLOOM_INLINE Half narrow(float x) {
  Half half;
  half.bits = static_cast<std::uint16_t>(narrow_pair<Half>(x, 0));
  return half;
}

/// A float that rounds to the same f16 or bf16 as `x` does. If it is inexact, its last bit is set,
/// so that the second rounding cannot mistake it for a tie.
template <class T>
MATLOOM_INLINE float without_ties(T x) {
  if constexpr (std::is_same_v<T, float>) {
    return x;
  } else {
    return detail::round_to_odd(x);
  }
}

template <class T>
MATLOOM_INLINE T multiply_add(T x, T y, T z) {
  if constexpr (std::is_integral_v<T>) {
    return x * y + z;
  } else {
    return std::fma(x, y, z);
  }
}

template <class T>
MATLOOM_INLINE Complex<T> operator+(Complex<T> x, Complex<T> y) {
  return {x.real + y.real, x.imag + y.imag};
}

/// A real `factor` keeps the parts of `x` apart, so an infinity in one makes no NaN of the other.
template <class T>
MATLOOM_INLINE Complex<T> operator*(Complex<T> factor, Complex<T> x) {
  if (factor.imag == 0) return {factor.real * x.real, factor.real * x.imag};
  return {factor.real * x.real - factor.imag * x.imag, factor.real * x.imag + factor.imag * x.real};
}

template <class T>
MATLOOM_INLINE Complex<T> multiply_add(Complex<T> factor, Complex<T> x, Complex<T> y) {
  return factor * x + y;
}

/// `sum + x * y` for a term of a dot product. A complex sum stays in two registers.
template <class T>
MATLOOM_INLINE T add_term(T x, T y, T sum) {
  if constexpr (is_complex_sum<T>) {
    return {multiply_add(-x.imag, y.imag, multiply_add(x.real, y.real, sum.real)),
            multiply_add(x.imag, y.real, multiply_add(x.real, y.imag, sum.imag))};
  } else {
    return multiply_add(x, y, sum);
  }
}

template <class T>
MATLOOM_INLINE bool is_zero(T x) {
  if constexpr (is_complex_sum<T>) {
    return x.real == 0 && x.imag == 0;
  } else {
    return x == 0;
  }
}

/// Element `at` of a C of `type`, which is summed as `Sum`. Only the bits that an integer C keeps
/// are right.
template <class Sum>
MATLOOM_INLINE Sum load_as(DType type, const void* c, Index at) {
  const auto element = [&](auto x) { return static_cast<const decltype(x)*>(c)[at]; };
  if constexpr (std::is_same_v<Sum, Complex<double>>) {
    if (type == DType::c128) return element(Sum{});
    const auto x = element(Complex<float>{});
    return {x.real, x.imag};
  } else if constexpr (is_complex_sum<Sum>) {
    return element(Sum{});
  } else if constexpr (std::is_floating_point_v<Sum>) {
    if (type == DType::bf16) return widen(element(bf16{}));
    if (type == DType::f16) return widen(element(f16{}));
    return type == DType::f32 ? element(float{}) : element(Sum{});
  } else {
    if (type == DType::boolean) return element(std::uint8_t{}) != 0;
    if (type <= DType::u8) return element(std::uint8_t{});
    return type <= DType::u16 ? element(std::uint16_t{}) : element(Sum{});
  }
}

/// Rounds or wraps `x` into element `at` of a C of `type`.
template <class Sum>
MATLOOM_INLINE void store_as(DType type, void* c, Index at, Sum x) {
  const auto put = [&](auto value) { static_cast<decltype(value)*>(c)[at] = value; };
  if constexpr (is_complex_sum<Sum>) {
    if (sizeof(Sum) == 8 || type == DType::c128) return put(x);
    put(Complex<float>{static_cast<float>(x.real), static_cast<float>(x.imag)});
  } else if constexpr (std::is_floating_point_v<Sum>) {
    if (type == DType::bf16) return put(narrow<bf16>(without_ties(x)));
    if (type == DType::f16) return put(narrow<f16>(without_ties(x)));
    type == DType::f32 ? put(static_cast<float>(x)) : put(x);
  } else {
    if (type == DType::boolean) return put(x != 0);
    if (type <= DType::u8) return put(static_cast<std::uint8_t>(x));
    type <= DType::u16 ? put(static_cast<std::uint16_t>(x)) : put(x);
  }
}

}  // namespace matloom::gpu::MATLOOM_TARGET
