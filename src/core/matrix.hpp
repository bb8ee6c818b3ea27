// One matrix of a dense operand.
#pragma once

#include <cstddef>

#include "core/dtype.hpp"
#include "core/integers.hpp"
#include "matloom/view.hpp"

namespace matloom {

/// The first matrix of an operand. Strides count elements; that of an axis of extent 1 is 1.
struct Matrix {
  std::byte* data;
  Index row;  ///< from one row to the next
  Index col;  ///< from one column to the next
  DType type;
  DType cast;      ///< elements are rounded to this type as they are read; usually `type`
  bool conjugate;  ///< only set for complex types

  [[nodiscard]] std::byte* at(Index i, Index j) const {
    return data + (i * row + j * col) * size_of(type);
  }
  [[nodiscard]] Matrix from(Index i, Index j) const {
    return {at(i, j), row, col, type, cast, conjugate};
  }
  [[nodiscard]] Matrix shifted(Index elements) const {
    return {data + elements * size_of(type), row, col, type, cast, conjugate};
  }
  [[nodiscard]] Matrix transposed() const { return {data, col, row, type, cast, conjugate}; }

  void reverse_rows(Index rows) {
    data = at(rows - 1, 0);
    row = -row;
  }
  void reverse_cols(Index cols) {
    data = at(0, cols - 1);
    col = -col;
  }
};

inline Matrix matrix_of(const Operand& x, Index row, Index col) {
  auto* data = static_cast<std::byte*>(const_cast<void*>(x.data));
  // bf16 holds every fp8, so back ends that choose by the cast need not know those types.
  return {data,
          row,
          col,
          x.dtype,
          is_fp8(x.dtype) ? DType::bf16 : x.dtype,
          x.conjugate && is_complex(x.dtype)};
}

}  // namespace matloom
