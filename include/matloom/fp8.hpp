// The two 8-bit floating-point storage types, which a dense A or B may have. They convert to and
// from float, rounding to nearest even, and have no arithmetic of their own.
#pragma once

#include <cstdint>

#include "matloom/detail/host_device.hpp"

namespace matloom {
namespace detail {

/// A sign, `7 - Fraction` exponent bits and `Fraction` fraction bits.
template <int Fraction>
struct Float8 {
  std::uint8_t bits;

  Float8() = default;
  MATLOOM_HOST_DEVICE constexpr explicit Float8(float value) : bits(round(value)) {}

  MATLOOM_HOST_DEVICE constexpr operator float() const {
    const std::uint32_t size = bits & 0x7fU;
    auto word = (size << dropped) + rebias;
    if (size >= overflow) word = has_infinity && size == overflow ? 0x7f800000U : 0x7fc00000U;
    if (size < 1U << Fraction) word = bit_cast<std::uint32_t>(static_cast<float>(size) * least);
    return bit_cast<float>((bits & 0x80U) << 24 | word);
  }

 private:
  static constexpr bool has_infinity = Fraction == 2;
  static constexpr std::uint32_t overflow = has_infinity ? 0x7cU : 0x7fU;
  static constexpr int dropped = 23 - Fraction;
  static constexpr int bias = (1 << (6 - Fraction)) - 1;
  static constexpr std::uint32_t rebias = (127U - bias) << 23;
  static constexpr float least = 1.0F / (1 << (bias - 1 + Fraction));

  MATLOOM_HOST_DEVICE static constexpr std::uint8_t round(float value) {
    const auto word = bit_cast<std::uint32_t>(value);
    const std::uint32_t size = word & 0x7fffffffU;
    std::uint32_t small = 0x7fU;
    if (size < rebias + (1U << 23)) {
      // Floats from this one on are as far apart as the subnormal numbers, so the addition rounds.
      small = bit_cast<std::uint32_t>(bit_cast<float>(size) + least * 0x1p23F) & 0xffU;
    } else if (size <= 0x7f800000U) {
      small = (size - rebias + (1U << (dropped - 1)) - 1 + (size >> dropped & 1U)) >> dropped;
      if (small > overflow) small = overflow;
    }
    return static_cast<std::uint8_t>((word >> 24 & 0x80U) | small);
  }
};

}  // namespace detail

/// `float8_e4m3fn`. It has no infinity, so what rounds beyond 448 becomes NaN.
using f8e4m3 = detail::Float8<3>;
/// `float8_e5m2`: the upper half of an `f16`.
using f8e5m2 = detail::Float8<2>;

}  // namespace matloom
