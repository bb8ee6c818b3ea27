// One element of any type, so that the tests need no templates over element types.
#pragma once

#include <complex>
#include <cstddef>
#include <cstdint>

#include "core/dtype.hpp"

namespace matloom::test {

struct Number {
  std::complex<double> value;
  std::uint64_t whole = 0;  ///< of an integer or a bool: its exact value modulo 2^64

  Number() = default;
  Number(int x) : Number(std::int64_t{x}) {}
  Number(std::int64_t x) : value(static_cast<double>(x)), whole(static_cast<std::uint64_t>(x)) {}
  Number(std::uint64_t x) : value(static_cast<double>(x)), whole(x) {}
  Number(double x) : value(x) {}
  Number(std::complex<double> x) : value(x) {}
};

/// A bool is read as its byte, so that one that is neither 0 nor 1 shows.
Number load(DType type, const std::byte* from);

/// Wraps to an integer type and rounds to a floating-point one.
void store(DType type, std::byte* to, const Number& number);

Number convert(DType type, const Number& number);

}  // namespace matloom::test
