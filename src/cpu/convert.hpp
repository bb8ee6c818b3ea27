// Conversions between element types, a strand (see strands.hpp) at a time.
#pragma once

#include <bit>

#include "core/problem.hpp"
#include "cpu/isa.hpp"

namespace matloom::cpu {

/// Whether converting leaves the bytes as they are.
constexpr bool same_bits(DType x, DType y) {
  return x == y ||
         (kind_of(x) == Kind::integer && kind_of(y) == Kind::integer && size_of(x) == size_of(y));
}

/// The type of a complex type's real and imaginary components. Any other type is its own.
constexpr DType component_of(DType type) {
  return type == DType::c64 ? DType::f32 : type == DType::c128 ? DType::f64 : type;
}

/// Whether a kernel that reads `type` can read this operand's own memory. A bool may be any byte
/// that is not zero, so it is always converted.
constexpr bool reads_as(const Matrix& x, DType type) {
  return x.cast == x.type && same_bits(x.type, type) && type != DType::boolean;
}

/// For words of 4, 8 or 16 bytes.
inline Transpose transposer(const Isa& isa, Index word_bytes) {
  return isa.vector->transpose[std::countr_zero(static_cast<unsigned>(word_bytes / 4))];
}

/// Integers wrap, floats round to nearest even, and anything but zero is true. Complex to real and
/// real to integer do not exist.
class Converter {
 public:
  /// Rounds each element to `cast` first, and then converts it to `to`.
  Converter(const Isa& isa, DType from, DType cast, DType to);
  Converter(const Isa& isa, DType from, DType to) : Converter(isa, from, from, to) {}

  /// Strides are in elements.
  void operator()(const std::byte* from, Index from_stride, std::byte* to, Index to_stride,
                  Index count) const {
    if (second_ != nullptr) return in_two_steps(from, from_stride, to, to_stride, count);
    if (from_stride == 1 && to_stride == 1)
      return consecutive_(from, 1, to, 1, count * components_);
    first_(from, from_stride, to, to_stride, count);
  }

 private:
  void in_two_steps(const std::byte* from, Index from_stride, std::byte* to, Index to_stride,
                    Index count) const;

  Convert first_;
  Convert consecutive_;
  Convert second_ = nullptr;
  int from_size_;
  int to_size_;
  int components_;  ///< of an element, as `consecutive_` counts
};

}  // namespace matloom::cpu
