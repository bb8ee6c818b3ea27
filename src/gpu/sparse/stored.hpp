// Where a sparse matrix's entries are, as it is stored and from 0. Its indices are valid.
#pragma once

#include "gpu/device/common.hpp"

namespace matloom::gpu::MATLOOM_TARGET {

MATLOOM_INLINE Index index_at(const SparseOperand& s, const void* array, Index i) {
  return (s.index_dtype == DType::i64 ? static_cast<const std::int64_t*>(array)[i]
                                      : static_cast<const std::int32_t*>(array)[i]) -
         s.base;
}

MATLOOM_INLINE Index stored_row(const SparseOperand& s, Index entry) {
  if (s.format == SparseOperand::Format::coo) return index_at(s, s.row_data, entry);
  return search(s.rows, [&](Index row) { return index_at(s, s.row_data, row + 1) <= entry; });
}

MATLOOM_INLINE Index stored_col(const SparseOperand& s, Index entry) {
  return index_at(s, s.col_indices, entry);
}

}  // namespace matloom::gpu::MATLOOM_TARGET
