// Checks a sparse matrix's indices, on the device that holds them, and says what order they have.
#pragma once

#include "gpu/stream.hpp"

namespace matloom::gpu {

/// The first place with each fault that a matrix's indices can have.
struct IndexFaults {
  using Place = unsigned long long;
  static constexpr Place none = ~Place{0};

  Place fall = none;  ///< a number in the row data that is less than the one before it
  Place row = none;   ///< an index out of range, or a wrong end of the row pointer
  Place col = none;
};

/// Refuses an index out of range or a falling row pointer, naming the first such entry. Waits for
/// the stream, and so refuses one that is being captured. Returns whether the matrix may be
/// `trusted`: whether it is sorted by row.
bool check_indices(const SparseOperand& s, const Stream& stream);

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

}  // namespace matloom::gpu
