// Checks a sparse matrix's indices, on the device that holds them, and says what order they have.
#pragma once

#include "gpu/stream.hpp"

namespace matloom::gpu {

/// The first place with each fault that a matrix's indices can have, and its longest row.
struct alignas(chunk_bytes) IndexSurvey {
  using Place = unsigned long long;
  static constexpr Place none = ~Place{0};

  Place fall;  ///< a number in the row data that is less than the one before it
  Place row;   ///< an index out of range, or a wrong end of the row pointer
  Place col;
  Index longest_row;  ///< as it is stored; only for CSR

  /// Whether the matrix may be `trusted`, if its indices are valid.
  [[nodiscard]] bool is_sorted_by_row() const { return fall == none; }
};

/// Room for a matrix's three arrays, each aligned to a chunk.
struct SparseCopy {
  void* row_data = nullptr;
  void* col_indices = nullptr;
  void* values = nullptr;
};

/// Refuses an index out of range or a falling row pointer, naming the first such entry. Waits for
/// the stream, and so refuses one that is being captured. The same pass makes the `copy`, if there
/// is one.
IndexSurvey check_indices(const SparseOperand& s, const Stream& stream,
                          const SparseCopy& copy = {});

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
