// From a sparse matrix in any form to checked, compressed rows.
#pragma once

#include "core/problem.hpp"
#include "cpu/machine.hpp"
#include "cpu/scratch.hpp"

namespace matloom::cpu {

/// Calls `body` with an index of 32 or 64 bits, for its type.
template <class Body>
auto with_index_type(bool wide, Body body) {
  return wide ? body(std::int64_t{}) : body(std::int32_t{});
}

/// Where the entries of op(S) are. Those of a row keep their stored order. It borrows each of the
/// matrix's arrays that it can use as it is.
struct CompressedRows {
  Index rows = 0;
  Index entries = 0;
  Index base = 0;
  bool wide = false;  ///< all three arrays have 64-bit items
  const void* starts = nullptr;
  const void* cols = nullptr;
  Memory order;  ///< for each entry, where it is stored; null if they are stored by row
  Memory own_starts, own_cols;

  [[nodiscard]] Index start(Index row) const { return item(starts, row) - base; }
  [[nodiscard]] Index stored_col(Index entry) const { return item(cols, entry); }

 private:
  [[nodiscard]] Index item(const void* array, Index i) const {
    return wide ? static_cast<const std::int64_t*>(array)[i]
                : static_cast<const std::int32_t*>(array)[i];
  }
};

/// Values in the order of compressed rows, and in the kernels' type.
struct RowValues {
  const std::byte* data;
  Memory own;
};

/// Refuses an index out of range or a falling row pointer, naming the entry. Returns whether the
/// matrix may be `trusted`: whether it is sorted by row.
bool check_indices(const SparseOperand& s, const Machine& machine);

/// For when a kernel has met a bad index: finds that entry, and throws an error that names it.
[[noreturn]] void refuse_indices(const SparseOperand& s, const Machine& machine);

/// Checks the indices on the way, unless the matrix is trusted or prepared. With `cols_later`, the
/// check of the result's columns may be left to the caller.
CompressedRows compress_rows(const SparseOperand& s, const Machine& machine,
                             bool cols_later = false);

/// `cast` is the type that the stored values are rounded to on their way to `type`.
RowValues row_values(const SparseOperand& s, const CompressedRows& rows, DType cast, DType type,
                     const Machine& machine);

/// The most memory that `compress_rows` takes, and `row_values` if the entries must be sorted.
Index compress_rows_bytes(const SparseOperand& s, DType type);

}  // namespace matloom::cpu
