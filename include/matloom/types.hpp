// Element types and devices, as run-time values.
#pragma once

#include <complex>
#include <cstdint>
#include <type_traits>

#include "matloom/fp8.hpp"
#include "matloom/half.hpp"

namespace matloom {

enum class DType : std::uint8_t {
  boolean,
  i8,
  u8,
  i16,
  u16,
  i32,
  u32,
  i64,
  u64,
  f16,
  bf16,
  f32,
  f64,
  c64,
  c128,
  f8e4m3,  ///< the last two are only for a dense A or B
  f8e5m2,
};

/// The C++ types that an operand may hold, const or not.
template <class T, class Plain = std::remove_cv_t<T>>
concept Element =
    (std::is_integral_v<Plain> && sizeof(Plain) <= 8) || std::is_same_v<Plain, f16> ||
    std::is_same_v<Plain, bf16> || std::is_same_v<Plain, float> || std::is_same_v<Plain, double> ||
    std::is_same_v<Plain, std::complex<float>> || std::is_same_v<Plain, std::complex<double>> ||
    std::is_same_v<Plain, f8e4m3> || std::is_same_v<Plain, f8e5m2>;

namespace detail {

template <class T>
constexpr DType find_dtype() {
  if (std::is_same_v<T, bool>) return DType::boolean;
  if (std::is_integral_v<T>) {
    constexpr bool sign = std::is_signed_v<T>;
    if (sizeof(T) == 1) return sign ? DType::i8 : DType::u8;
    if (sizeof(T) == 2) return sign ? DType::i16 : DType::u16;
    if (sizeof(T) == 4) return sign ? DType::i32 : DType::u32;
    return sign ? DType::i64 : DType::u64;
  }
  if (std::is_same_v<T, f16>) return DType::f16;
  if (std::is_same_v<T, bf16>) return DType::bf16;
  if (std::is_same_v<T, f8e4m3>) return DType::f8e4m3;
  if (std::is_same_v<T, f8e5m2>) return DType::f8e5m2;
  if (std::is_same_v<T, float>) return DType::f32;
  if (std::is_same_v<T, double>) return DType::f64;
  return sizeof(T) == 8 ? DType::c64 : DType::c128;
}

}  // namespace detail

template <Element T>
inline constexpr DType dtype_of = detail::find_dtype<std::remove_cv_t<T>>();

/// Where an operand's memory lives.
struct Device {
  enum class Kind : std::uint8_t { cpu, cuda, sycl, hip };

  Kind kind = Kind::cpu;
  int index = 0;

  static constexpr Device cpu() { return {}; }
  static constexpr Device cuda(int index = 0) { return {Kind::cuda, index}; }
  /// `index` is the place in `sycl::device::get_devices()`.
  static constexpr Device sycl(int index = 0) { return {Kind::sycl, index}; }
  static constexpr Device hip(int index = 0) { return {Kind::hip, index}; }

  friend constexpr bool operator==(const Device&, const Device&) = default;
};

}  // namespace matloom
