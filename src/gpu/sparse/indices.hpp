// Checks a sparse matrix's indices and sorts its entries by row, on the device that holds them.
// That device must be the current one.
#pragma once

#include "core/backend.hpp"

namespace matloom::cuda {

/// Refuses arrays that are not in the memory of the matrix's device.
void check_arrays(const SparseOperand& s, void* stream);

/// Refuses an index out of range or a falling row pointer, naming the first such entry. Waits for
/// the stream, and so refuses one that is being captured. Returns whether the matrix may be
/// `trusted`: whether it is sorted by row.
bool check_indices(const SparseOperand& s, void* stream);

/// Whether the stored entries come by row of op(S). `s.trusted` says that they come by stored row.
inline bool comes_by_row(const SparseOperand& s) {
  return !s.transpose && (s.trusted || s.format == SparseOperand::Format::csr);
}

/// op(S) with its entries by row, and those of a row in their stored order. Whatever the source
/// had, the indices start at 0, and have 32 bits if the extents and the count of entries fit them.
struct SortedEntries {
  SparseOperand matrix;  ///< trusted COO that is not transposed; the values stay where they were
  const void* order;     ///< for each entry, where its value is; of `matrix`'s index type
  Buffer memory;         ///< ordered on the stream
};

/// The indices must be valid. It does not wait, and a graph can capture it.
SortedEntries sort_by_row(const SparseOperand& s, void* stream);

/// The most memory that `sort_by_row` takes.
std::size_t sort_bytes(const SparseOperand& s);

}  // namespace matloom::cuda
