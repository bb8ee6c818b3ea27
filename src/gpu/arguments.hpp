// What the host tells every kernel. Plain data, shared by the planner and the device code.
#pragma once

#include <cstdint>

#include "core/problem.hpp"

namespace matloom::cuda {

/// The widest access that one thread can make.
inline constexpr int chunk_bytes = 16;

/// Numbers the pieces of a job: a piece's number is its position along each axis, as digits.
struct Walk {
  int rank = 0;
  BatchAxis axes[max_rank];  ///< innermost first; only `rank` of them are set

  /// Adds an axis outside the others.
  void push(const BatchAxis& axis) { axes[rank++] = axis; }

  [[nodiscard]] Index count() const {
    Index pieces = 1;
    for (int i = 0; i < rank; ++i) pieces *= axes[i].extent;
    return pieces;
  }
};

/// alpha or beta.
struct Factor {
  double real;
  double imag;
  std::uint64_t whole;  ///< for a sum of integers
  const void* pointer;  ///< if not null, where to read the value instead, in the arithmetic type
};

inline Factor factor_of(const Scalar& scalar, DType arithmetic) {
  const auto whole = static_cast<std::uint64_t>(scalar.integer().value_or(0));
  return {scalar.value().real(), scalar.value().imag(),
          arithmetic == DType::boolean && whole != 0 ? 1 : whole, scalar.pointer()};
}

/// What may change between runs of one plan.
struct Operands {
  const void* a;
  const void* b;
  void* c;
  Factor alpha;
  Factor beta;
  bool* redo = nullptr;  ///< for a split product; see `redo_flag`
};

/// The side of the tiles of C that a split product either stores or leaves to the full one.
inline constexpr int redo_tile = 128;

/// Element (i, j) of C is part of the product if `side_of(triangle) * (j - i) >= 0`.
constexpr int side_of(Triangle triangle) {
  if (triangle == Triangle::full) return 0;
  return triangle == Triangle::upper ? 1 : -1;
}

struct Strides {
  Index row;
  Index col;
};

/// Divides by multiplying: `x / value` is the high word of `2 * x * inverse` if `x * value < 2^31`.
struct Divisor {
  std::uint32_t value;
  std::uint32_t inverse;
};

constexpr Divisor make_divisor(int value) {
  return {static_cast<std::uint32_t>(value),
          static_cast<std::uint32_t>(ceil_div(Index{1} << 31, value))};
}

/// Where a kernel's sums go.
struct Result {
  DType type;
  DType arithmetic;
  Symmetry mirror;  ///< whether, and how, a sum below the diagonal also serves the one above
  int side;         ///< the sums to compute; see `side_of`
  Strides strides;
};

/// K cut into parts that different blocks sum. Each stores a matrix of its own in the workspace,
/// and a second kernel adds those in order.
struct Parts {
  int count = 1;
  Index length = 0;  ///< steps of K in each part; the last may have fewer, but not none
  Index stride = 0;  ///< in the result, from one part's matrix to the next
};

/// A problem as a kernel that works in tiles of C sees it.
struct Product {
  Index m;
  Index n;
  Index k;
  Strides a;
  Strides b;
  bool conjugate_a;
  bool conjugate_b;
  Result c;
  Parts parts;
  Walk batch;
};

}  // namespace matloom::cuda
