// Checks a sparse matrix's indices and sorts its entries by row, on the device that holds them.
// That device must be the current one.
#pragma once

#include "core/backend.hpp"

namespace matloom::cuda {

/// Refuses an index out of range or a falling row pointer, naming the first such entry. Waits for
/// the stream. Returns whether the matrix may be `trusted`: whether it is sorted by row.
bool check_indices(const SparseOperand& s, void* stream);

/// Whether the stored entries come by row of op(S). `s.trusted` says that they come by stored row.
inline bool comes_by_row(const SparseOperand& s) {
  return !s.transpose && (s.trusted || s.format == SparseOperand::Format::csr);
}

/// op(S) with its entries by row, and those of a row in their stored order.
struct SortedEntries {
  SparseOperand matrix;  ///< trusted COO that is not transposed; the values stay where they were
  const void* order;     ///< for each entry, where its value is; of the matrix's index type
  Buffer memory;         ///< ordered on the stream
};

/// The indices must be valid. It does not wait, and a graph can capture it.
SortedEntries sort_by_row(const SparseOperand& s, void* stream);

/// The most memory that `sort_by_row` takes.
std::size_t sort_bytes(const SparseOperand& s);

}  // namespace matloom::cuda
