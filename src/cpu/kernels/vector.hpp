// Vector types and the few operations on them that need no intrinsics.
//
// Everything under kernels/ is in an unnamed namespace. Each ISA's file then owns a copy compiled
// with its own flags, which the linker cannot hand to another.
#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>

#include "cpu/isa.hpp"

// Register tiles are arrays. Unless every loop over them is unrolled they live on the stack.
#ifndef MATLOOM_UNROLL
#define MATLOOM_UNROLL _Pragma("GCC unroll 32")
#endif
#define MATLOOM_ROLLED _Pragma("GCC unroll 1")
#define MATLOOM_INLINE [[gnu::always_inline]] inline
#define MATLOOM_LAMBDA __attribute__((always_inline))

namespace matloom::cpu {
namespace {

template <class T, int Bytes>
struct VectorOf {
  typedef T type __attribute__((vector_size(Bytes)));  // NOLINT(modernize-use-using): GCC needs it
};

template <class T, int Bytes>
using Vector = typename VectorOf<T, Bytes>::type;

template <int Bytes>
using Bits = Vector<std::uint32_t, Bytes>;

template <class To, class From>
MATLOOM_INLINE To as(From value) {
  return __builtin_bit_cast(To, value);
}

template <class T>
MATLOOM_INLINE T least(T x, T y) {
  return y < x ? y : x;
}

/// Returns the pointer and moves it on. The compiler is kept from seeing the new value, or it would
/// work out every address beforehand and run out of registers to hold them.
template <class Byte>
MATLOOM_INLINE Byte* step_on(Byte*& pointer, Index step) {
  Byte* const current = pointer;
  pointer += step;
  asm("" : "+r"(pointer));
  return current;
}

template <class V>
MATLOOM_INLINE V load(const std::byte* from) {
  V value;
  __builtin_memcpy(&value, from, sizeof value);
  return value;
}

template <class V>
MATLOOM_INLINE void store(std::byte* to, V value) {
  __builtin_memcpy(to, &value, sizeof value);
}

/// Prefetches a cache line into the L2 cache. Any address is harmless.
MATLOOM_INLINE void fetch(const std::byte* line) { __builtin_prefetch(line, 0, 2); }

/// Lane `i` of the result is lane `pick(i)` of `x` followed by `y`.
template <int Lanes, class V, class Pick>
MATLOOM_INLINE auto shuffle(V x, V y, Pick /*pick*/) {
  return [&]<int... I>(std::integer_sequence<int, I...>) MATLOOM_LAMBDA {
    return __builtin_shufflevector(x, y, Pick{}(I)...);
  }
  (std::make_integer_sequence<int, Lanes>{});
}

template <class V>
inline constexpr int lane_count = sizeof(V) / sizeof(V{}[0]);

template <class V, class T>
MATLOOM_INLINE V splat(T value) {
  return [&]<int... I>(std::integer_sequence<int, I...>) MATLOOM_LAMBDA {
    return V{(static_cast<void>(I), value)...};
  }
  (std::make_integer_sequence<int, lane_count<V>>{});
}

template <class V>
MATLOOM_INLINE auto low_half(V x) {
  return shuffle<lane_count<V> / 2>(x, x, [](int i) { return i; });
}

template <class V>
MATLOOM_INLINE auto high_half(V x) {
  return shuffle<lane_count<V> / 2>(x, x, [](int i) { return i + lane_count<V> / 2; });
}

template <class V>
MATLOOM_INLINE V swap_neighbours(V x) {
  return shuffle<lane_count<V>>(x, x, [](int i) { return i ^ 1; });
}

/// `even, odd, even, odd, ...`
template <class V, class T>
MATLOOM_INLINE V alternate(T even, T odd) {
  return shuffle<lane_count<V>>(splat<V>(even), splat<V>(odd),
                                [](int i) { return i % 2 == 0 ? i : i + lane_count<V>; });
}

/// Reads the first `Used` bytes, a multiple of 4, without a mask. The other lanes are zero.
template <int Bytes, int Used>
MATLOOM_INLINE Bits<Bytes> load_prefix(const std::byte* from) {
  constexpr int half = Bytes / 2;
  if constexpr (Used <= 0) {
    return Bits<Bytes>{};
  } else if constexpr (Used >= Bytes) {
    return load<Bits<Bytes>>(from);
  } else if constexpr (Bytes == 16) {
    using Pair = Vector<std::uint64_t, 16>;
    auto value = as<Bits<16>>(Pair{Used >= 8 ? load<std::uint64_t>(from) : 0, 0});
    if (Used % 8 != 0) value[Used / 4 - 1] = load<std::uint32_t>(from + Used - 4);
    return value;
  } else {
    return shuffle<Bytes / 4>(load_prefix<half, Used>(from),
                              load_prefix<half, Used - half>(from + half), [](int i) { return i; });
  }
}

/// Writes the first `Used` bytes, a multiple of 4, without a mask.
template <int Bytes, int Used>
MATLOOM_INLINE void store_prefix(std::byte* to, Bits<Bytes> value) {
  constexpr int half = Bytes / 2;
  if constexpr (Used >= Bytes) {
    store(to, value);
  } else if constexpr (Used > 0 && Bytes == 16) {
    if (Used >= 8) store(to, as<Vector<std::uint64_t, 16>>(value)[0]);
    if (Used % 8 != 0) store(to + Used - 4, value[Used / 4 - 1]);
  } else if constexpr (Used > 0) {
    store_prefix<half, Used>(to, low_half(value));
    store_prefix<half, Used - half>(to + half, high_half(value));
  }
}

/// The same for a number of bytes that is known only at run time, and is a multiple of `Unit`.
template <int Unit, class V>
MATLOOM_INLINE void store_some(std::byte* to, V value, int used) {
  constexpr int half = sizeof(V) / 2;
  if constexpr (half >= Unit) {
    auto rest = low_half(value);
    if (used >= half) {
      store(to, rest);
      to += half;
      used -= half;
      rest = high_half(value);
    }
    store_some<Unit>(to, rest, used);
  } else if (used > 0) {
    store(to, value);
  }
}

/// Calls `body(std::integral_constant<int, I>{})` for I from 0 to `Count - 1`.
template <int Count, class Body>
constexpr void for_constants(Body body) {
  [&]<int... I>(std::integer_sequence<int, I...>) { (body(std::integral_constant<int, I>{}), ...); }
  (std::make_integer_sequence<int, Count>{});
}

}  // namespace
}  // namespace matloom::cpu
