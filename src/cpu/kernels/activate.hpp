// Adds a bias to finished sums, and applies an activation.
#pragma once

#include <type_traits>

#include "core/activation.hpp"
#include "cpu/kernels/vector.hpp"

namespace matloom::cpu {
namespace {

/// `Count` vectors that take each step together. An activation is one long chain of steps, and a
/// core does not look far enough ahead to overlap the chains of one vector after another.
template <class Simd, class Real, int Count>
struct Abreast {
  using T = Real;
  using V = Abreast;
  using One = Vector<T, Simd::bytes>;

  One at[Count];

  template <class Make>
  MATLOOM_INLINE static V each(Make make) {
    V result;
    MATLOOM_UNROLL
    for (int i = 0; i < Count; ++i) result.at[i] = make(i);
    return result;
  }
#define MATLOOM_EACH(expression) \
  return each([&]([[maybe_unused]] int i) MATLOOM_LAMBDA { return expression; })
  MATLOOM_INLINE V operator-() const { MATLOOM_EACH(-at[i]); }
  MATLOOM_INLINE V operator+(V y) const { MATLOOM_EACH(at[i] + y.at[i]); }
  MATLOOM_INLINE V operator-(V y) const { MATLOOM_EACH(at[i] - y.at[i]); }
  MATLOOM_INLINE V operator*(V y) const { MATLOOM_EACH(at[i] * y.at[i]); }
  MATLOOM_INLINE V operator/(V y) const { MATLOOM_EACH(at[i] / y.at[i]); }
  MATLOOM_INLINE static V all(T x) { MATLOOM_EACH(splat<One>(x)); }
  MATLOOM_INLINE static V fma(V x, V y, V z) { MATLOOM_EACH(Simd::fma(x.at[i], y.at[i], z.at[i])); }
  MATLOOM_INLINE static V if_less(V x, V y, V then, V otherwise) {
    MATLOOM_EACH(x.at[i] < y.at[i] ? then.at[i] : otherwise.at[i]);
  }
  MATLOOM_INLINE static V shift_bits(V x, int places) {
    using Words =
        Vector<std::conditional_t<sizeof(T) == 4, std::uint32_t, std::uint64_t>, Simd::bytes>;
    MATLOOM_EACH(as<One>(as<Words>(x.at[i]) << places));
  }
#undef MATLOOM_EACH
};

/// `read(array)` gives the numbers at hand from one of the arrays.
template <Activation Which, class Read>
MATLOOM_INLINE auto activate_some(const Activating& x, Read read) {
  auto value = read(x.values);
  if (x.bias != nullptr) value = value + read(x.bias);
  value = Activations<decltype(value)>::template apply<Which>(value);
  return x.factors != nullptr ? value * read(x.factors) : value;
}

/// The last numbers get the same instructions as the others, so their place changes no bit.
template <class Simd, class T, Activation Which>
void activate(const Activating& given) {
  constexpr int count = Simd::registers / 8;
  constexpr Index size = Simd::bytes;
  using Several = Abreast<Simd, T, count>;
  using One = typename Several::One;
  const Activating x = given;  // a copy, which no store can change
  Index at = 0;
  for (; at + count * size <= x.bytes; at += count * size) {
    const Several values = activate_some<Which>(x, [at](const std::byte* from) MATLOOM_LAMBDA {
      return Several::each([&](int i) MATLOOM_LAMBDA { return load<One>(from + at + i * size); });
    });
    MATLOOM_UNROLL
    for (int i = 0; i < count; ++i) store(x.to + at + i * size, values.at[i]);
  }
  for (; at < x.bytes; at += size) {
    const Index left = x.bytes - at;
    const auto mask = Simd::mask(static_cast<int>(least(left, size)));
    const One value = activate_some<Which>(x, [&](const std::byte* from) MATLOOM_LAMBDA {
                        return Abreast<Simd, T, 1>{{as<One>(Simd::load(from + at, mask))}};
                      }).at[0];
    left >= size ? store(x.to + at, value) : Simd::store(x.to + at, as<Bits<size>>(value), mask);
  }
}

}  // namespace
}  // namespace matloom::cpu
