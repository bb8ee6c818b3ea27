// Converts an element of any type to any other of its kind or a later one, for the repack kernel.
#pragma once

#include "gpu/device/numbers.hpp"

namespace matloom::gpu::MATLOOM_TARGET {

/// An element of any type, from the lowest byte on.
struct Bits {
  std::uint64_t low;
  std::uint64_t high;
};

/// An element whose type is known at run time only. `whole` is set for integers and bool.
struct Number {
  std::int64_t whole;
  Widest real;
  Widest imag;
};

/// Without f64, the bits that a float cannot hold are folded into its last, so that a later
/// rounding to 16 bits does not mistake it for a tie.
template <class Integer>
MATLOOM_INLINE Widest to_widest(Integer x) {
  if constexpr (has_f64 || sizeof(x) < 4) {
    return static_cast<Widest>(x);
  } else {
    const bool negative = std::is_signed_v<Integer> && static_cast<std::int64_t>(x) < 0;
    const auto size = negative ? 0 - static_cast<std::uint64_t>(x) : static_cast<std::uint64_t>(x);
    int lost = 0;
    while (size >> lost >= 1 << 24) ++lost;
    const std::uint64_t kept = size >> lost << lost;
    const auto value = static_cast<float>(kept | std::uint64_t{kept != size} << lost);
    return negative ? -value : value;
  }
}

/// A chip without f64 is given no element of that type.
template <class Wide = Widest>
MATLOOM_INLINE Wide from_f64(std::uint64_t bits) {
  if constexpr (sizeof(Wide) == sizeof(bits)) return detail::bit_cast<Wide>(bits);
  return 0;
}
template <class Wide>
MATLOOM_INLINE std::uint64_t to_f64(Wide x) {
  if constexpr (sizeof(Wide) == sizeof(std::uint64_t)) return detail::bit_cast<std::uint64_t>(x);
  return 0;
}

MATLOOM_INLINE Number decode(DType type, Bits bits) {
  const auto whole = [](auto x) { return Number{static_cast<std::int64_t>(x), to_widest(x), 0}; };
  const auto single = [](std::uint64_t x) {
    return detail::bit_cast<float>(static_cast<std::uint32_t>(x));
  };
  const auto half = static_cast<std::uint16_t>(bits.low);
  switch (type) {
    case DType::boolean: return whole(static_cast<int>(static_cast<std::uint8_t>(half) != 0));
    case DType::i8: return whole(static_cast<std::int8_t>(half));
    case DType::u8: return whole(static_cast<std::uint8_t>(half));
    case DType::i16: return whole(static_cast<std::int16_t>(half));
    case DType::u16: return whole(half);
    case DType::i32: return whole(static_cast<std::int32_t>(bits.low));
    case DType::u32: return whole(static_cast<std::uint32_t>(bits.low));
    case DType::i64: return whole(static_cast<std::int64_t>(bits.low));
    case DType::u64: return whole(bits.low);
    case DType::f16: return {0, widen(detail::bit_cast<f16>(half)), 0};
    case DType::bf16: return {0, widen(detail::bit_cast<bf16>(half)), 0};
    case DType::f32: return {0, single(bits.low), 0};
    case DType::f64: return {0, from_f64(bits.low), 0};
    case DType::c64: return {0, single(bits.low), single(bits.low >> 32)};
    default: return {0, from_f64(bits.low), from_f64(bits.high)};
  }
}

/// The result's bytes past the size of `type` may hold anything.
MATLOOM_INLINE Bits encode(DType type, Number x) {
  // A long integer would be rounded twice on its way through `real`.
  auto real = static_cast<float>(x.real);
  if (x.whole != 0)
    real = x.real < 0 ? static_cast<float>(x.whole)
                      : static_cast<float>(static_cast<std::uint64_t>(x.whole));
  switch (type) {
    case DType::f16: return {narrow_pair<f16>(without_ties(x.real), 0), 0};
    case DType::bf16: return {narrow_pair<bf16>(without_ties(x.real), 0), 0};
    case DType::f32:
    case DType::c64:
      return {detail::bit_cast<std::uint64_t>(Complex<float>{real, static_cast<float>(x.imag)}), 0};
    case DType::f64:
    case DType::c128: return {to_f64(x.real), to_f64(x.imag)};
    default: return {static_cast<std::uint64_t>(x.whole), 0};
  }
}

/// Rounds to `cast` on the way.
MATLOOM_INLINE Bits convert(DType from, DType cast, DType to, Bits bits) {
  Number x = decode(from, bits);
  if (cast != from) x = decode(cast, encode(cast, x));
  return encode(to, x);
}

/// Element `at` of an array of `type`, which is aligned for the parts of a complex number only.
MATLOOM_INLINE Bits fetch(DType type, const void* array, Index at) {
  const auto element = [&](auto x) { return static_cast<const decltype(x)*>(array)[at]; };
  switch (type) {
    case DType::boolean:
    case DType::i8:
    case DType::u8: return {element(std::uint8_t{}), 0};
    case DType::i16:
    case DType::u16:
    case DType::f16:
    case DType::bf16: return {element(std::uint16_t{}), 0};
    case DType::i32:
    case DType::u32:
    case DType::f32: return {element(std::uint32_t{}), 0};
    case DType::c64: return {detail::bit_cast<std::uint64_t>(element(Complex<std::uint32_t>{})), 0};
    case DType::c128: return element(Bits{});
    default: return {element(std::uint64_t{}), 0};
  }
}

}  // namespace matloom::gpu::MATLOOM_TARGET
