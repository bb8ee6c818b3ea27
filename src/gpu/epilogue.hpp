// The core's `Epilogue` as plain data for a kernel. The store (device/store.hpp) applies it. What a
// plan fixes is in `Result`, and what may change between the runs of a plan is in `Factors`.
#pragma once

#include <cstdint>
#include <utility>

#include "core/problem.hpp"

namespace matloom::gpu {

struct Strides {
  Index row;
  Index col;
};

/// Element (i, j) of C is part of the product if `side_of(triangle) * (j - i) >= 0`.
constexpr int side_of(Triangle triangle) {
  if (triangle == Triangle::full) return 0;
  return triangle == Triangle::upper ? 1 : -1;
}

/// Where a kernel's sums go.
struct Result {
  DType type;
  DType arithmetic;
  Symmetry mirror;  ///< whether, and how, a sum below the diagonal also serves the one above
  int side;         ///< the sums to compute; see `side_of`
  Strides strides;

  /// For a route that computes C's transpose. Its kernels then name cells of that transpose, so
  /// whatever here depends on the row or the column must be exchanged too.
  void transpose() {
    std::swap(strides.row, strides.col);
    side = -side;
  }
};

inline Result result_of(const Problem& p) {
  return {.type = p.epilogue.output,
          .arithmetic = p.arithmetic,
          .mirror = p.symmetry,
          .side = side_of(p.symmetry == Symmetry::none ? p.epilogue.triangle : Triangle::lower),
          .strides = {p.c.row, p.c.col}};
}

/// A real number in both precisions. It holds no `double`, since SYCL would then take every kernel
/// for one that needs f64.
class Real {
 public:
  MATLOOM_HOST_DEVICE constexpr Real(double value = 0)
      : wide_(detail::bit_cast<std::uint64_t>(value)), narrow_(static_cast<float>(value)) {}

  template <class T>
  [[nodiscard]] MATLOOM_HOST_DEVICE constexpr T as() const {
    if constexpr (sizeof(T) == sizeof(wide_)) {
      return detail::bit_cast<T>(wide_);
    } else {
      return narrow_;
    }
  }

 private:
  std::uint64_t wide_;
  float narrow_;
};

/// alpha or beta.
struct Factor {
  Real real{};
  Real imag{};
  std::uint64_t whole = 0;        ///< for a sum of integers
  const void* pointer = nullptr;  ///< if not null, where to read the value, in the arithmetic type
};

/// The defaults leave a sum as it is, which suits a kernel that stores parts of K.
struct Factors {
  Factor alpha{1, 0, 1};
  Factor beta{};
  bool is_identity = true;  ///< the value of `Epilogue::is_identity`
};

inline Factors factors_of(const Problem& p) {
  const auto factor = [&](const Scalar& scalar) {
    const auto whole = static_cast<std::uint64_t>(scalar.integer().value_or(0));
    return Factor{scalar.value().real(), scalar.value().imag(),
                  p.arithmetic == DType::boolean && whole != 0 ? 1 : whole, scalar.pointer()};
  };
  return {factor(p.epilogue.alpha), factor(p.epilogue.beta), p.epilogue.is_identity()};
}

}  // namespace matloom::gpu
