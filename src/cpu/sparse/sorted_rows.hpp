// An operand of a product of two sparse matrices, and the numbers that such products work in.
#pragma once

#include <complex>

#include "core/sparse_results.hpp"
#include "cpu/sparse/rows.hpp"

namespace matloom::cpu {

struct SortedRows : CompressedRows {
  RowValues values;
  bool has_duplicates = false;  ///< known only if the columns were sorted
};

/// Checks the indices. `x` says how values are read, and they become `type`. With `sorts`, the
/// columns of each row never fall, and duplicates keep their order.
SortedRows read_rows(const char* name, const SparseOperand& s, const Matrix& x, DType type,
                     bool sorts, const Machine& machine);

/// Single precision is summed in double, where a scalar takes no longer and no chain is too long.
template <class Value>
struct Numbers {
  using Sum = std::conditional_t<std::is_integral_v<Value>, Value, double>;
  static Sum product(Sum x, Value y) { return x * y; }
  static Sum oriented(Sum x, bool /*conjugate*/) { return x; }
};

template <class T>
struct Numbers<std::complex<T>> {
  using Sum = std::complex<double>;
  /// `std::complex` would call a function to look for infinities.
  static Sum product(Sum x, std::complex<T> y) {
    return {x.real() * y.real() - x.imag() * y.imag(), x.real() * y.imag() + x.imag() * y.real()};
  }
  static Sum oriented(Sum x, bool conjugate) { return conjugate ? Sum{x.real(), 0 - x.imag()} : x; }
};

/// Calls `body` with a value of the type that `sum_type_of_entries` names.
template <class Body>
void with_value_type(DType type, Body body) {
  switch (type) {
    case DType::f32: return body(float{});
    case DType::f64: return body(double{});
    case DType::c64: return body(std::complex<float>{});
    case DType::c128: return body(std::complex<double>{});
    case DType::u32: return body(std::uint32_t{});
    default: return body(std::uint64_t{});
  }
}

/// Whether sums of this type are C's elements as they are.
bool are_results(const Problem& problem, DType type);

/// Applies the epilogue to sums, row by row without gaps, for a part of C.
void store_entries(Problem problem, std::byte* sums, const Matrix& c, Index rows, Index cols,
                   const Machine& machine);

/// Calls `write(sums)`, which leaves a sum for each element of the row `c`, and stores those.
template <class Write>
void write_entries(const Problem& p, const Matrix& c, Index count, const Machine& machine,
                   Write write) {
  const DType type = sum_type_of_entries(p);
  if (c.col == 1 && are_results(p, type)) return write(c.data);
  const Memory sums = allocate_array(count, size_of(type));
  write(sums.get());
  if (count > 0) store_entries(p, sums.get(), c, 1, count, machine);
}

}  // namespace matloom::cpu
