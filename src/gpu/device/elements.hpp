// The C++ types in which kernels move single elements, and their values as sums.
// `std::int8_t` stands for i8, u8 and bool, and an unsigned type for both signs of its size.
#pragma once

#include "gpu/device/numbers.hpp"

namespace matloom::gpu::MATLOOM_TARGET {

/// A complex number that one access moves.
template <class T>
struct alignas(2 * sizeof(T)) AlignedComplex {
  T real;
  T imag;
};

/// Turns an element of A, B or C into a sum.
class Reader {
 public:
  MATLOOM_DEVICE Reader(DType type, bool conjugate)
      : mask_(type == DType::i8 ? ~0U : 0xffU),
        most_(type == DType::boolean ? 1 : ~0U),
        conjugate_(conjugate) {}

  MATLOOM_DEVICE std::uint32_t operator()(std::int8_t x) const {
    return min(static_cast<std::uint32_t>(x) & mask_, most_);
  }
  MATLOOM_DEVICE std::uint32_t operator()(std::uint16_t x) const { return x; }
  MATLOOM_DEVICE float operator()(f16 x) const { return widen(x); }
  MATLOOM_DEVICE float operator()(bf16 x) const { return widen(x); }
  template <class T>
  MATLOOM_DEVICE Complex<T> operator()(AlignedComplex<T> x) const {
    return {x.real, conjugate_ ? -x.imag : x.imag};
  }
  template <class T>
  MATLOOM_DEVICE T operator()(T x) const {
    return x;
  }

 private:
  std::uint32_t mask_;
  std::uint32_t most_;
  bool conjugate_;
};

template <class Element>
using SumOf = std::invoke_result_t<Reader, Element>;

template <class Sum>
struct WidestElement {
  using Type = Sum;
};
template <class T>
struct WidestElement<Complex<T>> {
  using Type = AlignedComplex<T>;
};

/// Calls `visit(Element{})` for an input of `type`, which is a format for `Sum`.
template <class Sum, class Visit>
MATLOOM_INLINE void with_element(DType type, Visit visit) {
  if constexpr (std::is_same_v<Sum, float>) {
    if (type == DType::f16) return visit(f16{});
    if (type == DType::bf16) return visit(bf16{});
  } else if constexpr (std::is_same_v<Sum, std::uint32_t>) {
    if (type <= DType::u8) return visit(std::int8_t{});
    if (type <= DType::u16) return visit(std::uint16_t{});
  }
  visit(typename WidestElement<Sum>::Type{});
}

}  // namespace matloom::gpu::MATLOOM_TARGET
