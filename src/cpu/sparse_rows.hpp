// From a borrowed sparse matrix in any form to checked, compressed rows.
#pragma once

#include "core/problem.hpp"
#include "cpu/isa.hpp"
#include "cpu/scratch.hpp"

namespace matloom::cpu {

/// Rows of op(S), with values of the kernels' type. The entries of a row keep their stored order.
/// It borrows each of the caller's arrays that it can use as it is.
struct CompressedRows {
  const void* starts = nullptr;
  const void* cols = nullptr;
  const std::byte* values = nullptr;
  Index base = 0;
  bool wide = false;  ///< indices have 64 bits
  Memory own_starts, own_cols, own_values, converted_values;

  [[nodiscard]] Index start(Index row) const {
    return (wide ? static_cast<const std::int64_t*>(starts)[row]
                 : static_cast<const std::int32_t*>(starts)[row]) -
           base;
  }
};

/// Refuses an index out of range or a falling row pointer, naming the entry.
CompressedRows compress_rows(const Isa& isa, const SparseProblem& problem, DType value_type);

/// The most memory that `compress_rows` takes.
Index compress_rows_bytes(const SparseProblem& problem, DType value_type);

}  // namespace matloom::cpu
