// The two 16-bit floating-point storage types. They convert to and from float, rounding to nearest
// even, and have no arithmetic of their own.
#pragma once

#include <cstdint>

#include "matloom/detail/host_device.hpp"

namespace matloom {

/// IEEE binary16: 5 exponent bits and 10 fraction bits.
struct f16 {
  std::uint16_t bits;

  f16() = default;
  MATLOOM_HOST_DEVICE constexpr explicit f16(float value) : bits(round(value)) {}

  MATLOOM_HOST_DEVICE constexpr operator float() const {
    const std::uint32_t sign = (bits & 0x8000U) << 16;
    const std::uint32_t size = bits & 0x7fffU;
    if (size >= 0x7c00U) return detail::bit_cast<float>(sign | 0x7f800000U | size << 13);
    if (size >= 0x0400U) return detail::bit_cast<float>(sign | ((size << 13) + rebias));
    const float subnormal = static_cast<float>(size) * 0x1p-24F;
    return sign != 0 ? -subnormal : subnormal;
  }

 private:
  static constexpr std::uint32_t rebias = (127U - 15U) << 23;

  MATLOOM_HOST_DEVICE static constexpr std::uint16_t round(float value) {
    const auto word = detail::bit_cast<std::uint32_t>(value);
    const std::uint32_t size = word & 0x7fffffffU;
    std::uint32_t half = 0;
    if (size > 0x7f800000U) {
      half = 0x7e00U;
    } else if (size >= detail::bit_cast<std::uint32_t>(65520.0F)) {
      half = 0x7c00U;
    } else if (size >= detail::bit_cast<std::uint32_t>(0x1p-14F)) {
      half = (size - rebias + 0x0fffU + (size >> 13 & 1U)) >> 13;
    } else {
      // Floats next to one half are 2^-24 apart, as subnormal halves are, so the addition rounds.
      half = detail::bit_cast<std::uint32_t>(detail::bit_cast<float>(size) + 0.5F) & 0x07ffU;
    }
    return static_cast<std::uint16_t>((word >> 16 & 0x8000U) | half);
  }
};

/// bfloat16: the upper half of a float.
struct bf16 {
  std::uint16_t bits;

  bf16() = default;
  MATLOOM_HOST_DEVICE constexpr explicit bf16(float value)
      : bits(round(detail::bit_cast<std::uint32_t>(value))) {}

  MATLOOM_HOST_DEVICE constexpr operator float() const {
    return detail::bit_cast<float>(std::uint32_t{bits} << 16);
  }

 private:
  MATLOOM_HOST_DEVICE static constexpr std::uint16_t round(std::uint32_t word) {
    const bool nan = (word & 0x7fffffffU) > 0x7f800000U;
    return static_cast<std::uint16_t>(
        (nan ? word | 0x400000U : word + 0x7fffU + (word >> 16 & 1U)) >> 16);
  }
};

namespace detail {

/// The way from a double to a 16-bit type, which would otherwise round twice. If no float equals
/// `value`, this picks the neighbour whose last bit is odd. That one is never a tie of the narrower
/// type, so rounding it gives what rounding `value` would.
MATLOOM_HOST_DEVICE constexpr float round_to_odd(double value) {
  const auto near = static_cast<float>(value);
  if (!(near < value) && !(near > value)) return near;
  const bool outwards = value > 0 ? near > value : near < value;
  return bit_cast<float>((bit_cast<std::uint32_t>(near) - (outwards ? 1 : 0)) | 1U);
}

}  // namespace detail
}  // namespace matloom
