// The element types of tiles, and the conversions between them.
#pragma once

#include <cstdint>
#include <type_traits>

#include "matloom/detail/host_device.hpp"
#include "matloom/half.hpp"
#include "matloom/tile/table.hpp"

namespace matloom {

/// Names tiles of floats of which `mad` reads only the sign, the exponent and 10 fraction bits.
/// In memory and in `apply` their elements are plain floats.
struct tf32 {};

/// Rounds to the nearest tf32, ties away from zero, as NVIDIA's `cvt.rna` does.
MATLOOM_HOST_DEVICE constexpr float round_to_tf32(float value) {
  const auto word = detail::bit_cast<std::uint32_t>(value);
  const bool nan = (word & 0x7fffffffU) > 0x7f800000U;
  return detail::bit_cast<float>((nan ? word | 0x400000U : word + 0x1000U) & 0xffffe000U);
}

namespace detail {

template <class T, class... Choices>
concept OneOf = (std::is_same_v<T, Choices> || ...);

/// In no row of the table, so that the queries say no to any other C++ type.
inline constexpr auto no_tile_type = static_cast<TileType>(0xff);

template <class T, class Plain = std::remove_cv_t<T>>
inline constexpr TileType tile_type = OneOf<Plain, std::int8_t>    ? TileType::i8
                                      : OneOf<Plain, std::uint8_t> ? TileType::u8
                                      : OneOf<Plain, std::int32_t> ? TileType::i32
                                      : OneOf<Plain, f16>          ? TileType::f16
                                      : OneOf<Plain, bf16>         ? TileType::bf16
                                      : OneOf<Plain, tf32>         ? TileType::tf32
                                      : OneOf<Plain, float>        ? TileType::f32
                                      : OneOf<Plain, double>       ? TileType::f64
                                                                   : no_tile_type;

/// What an element of type T is in memory.
template <class T>
using TileValue = std::conditional_t<OneOf<T, tf32>, float, T>;

/// The unsigned integer as wide as a value of up to four bytes.
template <class T>
using BitsOf = std::conditional_t<sizeof(T) == 4, std::uint32_t,
                                  std::conditional_t<sizeof(T) == 2, std::uint16_t, std::uint8_t>>;

template <class To>
MATLOOM_HOST_DEVICE constexpr TileValue<To> narrow(float value) {
  if constexpr (OneOf<To, tf32>) {
    return round_to_tf32(value);
  } else {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
    if (!__builtin_is_constant_evaluated()) {
      To half{};
      if constexpr (OneOf<To, f16>) asm("cvt.rn.f16.f32 %0, %1;" : "=h"(half.bits) : "f"(value));
      if constexpr (OneOf<To, bf16>) asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(half.bits) : "f"(value));
      return half;
    }
#endif
    return To(value);
  }
}

/// Floating-point results round once, to nearest. Integers wrap from integers; from floating point
/// they truncate and saturate, and NaN gives 0.
template <class To, class From>
MATLOOM_HOST_DEVICE constexpr TileValue<To> convert(From value) {
  if constexpr (OneOf<To, From>) {
    return value;
  } else if constexpr (OneOf<From, f16, bf16>) {
    return convert<To>(static_cast<float>(value));
  } else if constexpr (OneOf<To, f16, bf16, tf32> && OneOf<From, float>) {
    return narrow<To>(value);
#if defined(__SYCL_DEVICE_ONLY__)
  } else if constexpr (OneOf<To, f16, bf16, tf32> && std::is_integral_v<From> &&
                       sizeof(From) <= 4) {
    // As `round_to_odd`, but without a double, which would bar the kernel from some GPUs.
    const auto near = static_cast<float>(value);
    const std::int64_t excess = static_cast<std::int64_t>(near) - value;
    const bool outwards = near > 0 ? excess > 0 : excess < 0;
    const std::uint32_t odd = (bit_cast<std::uint32_t>(near) - (outwards ? 1 : 0)) | 1U;
    return narrow<To>(excess == 0 ? near : bit_cast<float>(odd));
#endif
  } else if constexpr (OneOf<To, f16, bf16, tf32>) {
    return narrow<To>(round_to_odd(static_cast<double>(value)));
  } else if constexpr (std::is_integral_v<To> && std::is_floating_point_v<From>) {
    constexpr std::int64_t end = std::int64_t{1} << (8 * sizeof(To) - std::is_signed_v<To>);
    constexpr std::int64_t lowest = std::is_signed_v<To> ? -end : 0;
    if (value >= static_cast<From>(end)) return static_cast<To>(end - 1);
    if (value <= static_cast<From>(lowest)) return static_cast<To>(lowest);
    return value < static_cast<From>(end) ? static_cast<To>(value) : To{0};
  } else {
    return static_cast<To>(value);
  }
}

}  // namespace detail
}  // namespace matloom
