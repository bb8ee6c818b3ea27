// Products whose K is too long for one f32 accumulator, for the GPU and for its emulator.
#pragma once

#include <gtest/gtest.h>

#include "selftest/maker.hpp"

namespace matloom::test {

/// A's rows, and B's columns, are all the same.
inline Call repeated_lines(Types types, Sizes sizes, const std::vector<Number>& a,
                           const std::vector<Number>& b) {
  const auto [m, n, k] = sizes;
  return {Array(types.a, {k}).with(a).view({m, k}, {0, 1}),
          Array(types.b, {k}).with(b).view({k, n}, {1, 0}), Array(types.c, {m, n})};
}

/// Random bytes of large magnitude, mostly of one sign, and their exact dot product.
struct LongBytes {
  LongBytes(Maker& maker, Types types, Sizes sizes) : call(draw(maker, types, sizes)) {
    const Values a = call.a.view({sizes.k}, {1}).values();
    const Values b = call.b.view({sizes.k}, {1}).values();
    for (Index k = 0; k < sizes.k; ++k) exact += a[k].real() * b[k].real();
  }

  /// Whether every element of C is the exact sum, rounded once.
  [[nodiscard]] testing::AssertionResult is_rounded_once() const {
    const auto expected = Array(call.c.dtype, {1}).with({exact}).values()[0];
    for (const auto value : call.c.values()) {
      if (value != expected) return testing::AssertionFailure() << "off by " << value - expected;
    }
    return testing::AssertionSuccess();
  }

  Call call;
  double exact = 0;

 private:
  static Call draw(Maker& maker, Types types, Sizes sizes) {
    const auto line = [&](DType type) {
      std::vector<Number> numbers(997, 0);
      for (Number& x : numbers) {
        x = static_cast<double>(type == DType::u8   ? maker.between(240, 255)
                                : type == DType::i8 ? maker.between(-128, -100)
                                                    : maker.between(0, 1));
      }
      return numbers;
    };
    const std::vector<Number> a = line(types.a);
    return repeated_lines(types, sizes, a, line(types.b));
  }
};

inline constexpr Types rounded_byte_types[] = {{DType::u8, DType::u8, DType::f32},
                                               {DType::i8, DType::u8, DType::f32},
                                               {DType::boolean, DType::i8, DType::f32},
                                               {DType::i8, DType::i8, DType::bf16},
                                               {DType::u8, DType::u8, DType::f64}};

/// The largest relative error of the elements of `c`.
inline double error_from(const Array& c, std::complex<double> exact) {
  double most = 0;
  for (const auto value : c.values()) {
    const double error = std::abs(value - exact) / std::abs(exact);
    if (!(error <= most)) most = error;
    if (std::isnan(error)) break;
  }
  return most;
}

}  // namespace matloom::test
