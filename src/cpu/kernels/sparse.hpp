// Compressed rows times a dense matrix. A strip of C's row stays in registers while the row's
// entries each add a multiple of a row of B, in the order in which they are stored.
#pragma once

#include "cpu/kernels/arithmetic.hpp"

namespace matloom::cpu {
namespace {

template <class Math, class I, int Vectors, bool Partial>
MATLOOM_INLINE void sparse_strip(const SparseRows& s, Index row, Index first_col, Index cols) {
  using V = typename Math::V;
  const RowAccess<Math, Vectors, Partial> access(cols);
  const auto* starts = static_cast<const I*>(s.starts);
  const auto* entry_cols = static_cast<const I*>(s.cols);
  const std::byte* b = s.b + first_col * Math::word_bytes;

  Sums<Math, 1, Vectors> sums;
  const Index last = starts[row + 1] - s.base;
  for (Index entry = starts[row] - s.base; entry < last; ++entry) {
    const std::byte* b_row = b + (entry_cols[entry] - s.base) * s.b_row;
    V right[Vectors];
    MATLOOM_UNROLL
    for (int v = 0; v < Vectors; ++v) right[v] = access.read(b_row, v);
    sums.mad_word(0, s.values + entry * Math::word_bytes, right);
  }
  V results[Vectors];
  sums.finish({s.conjugate_a, s.conjugate_b}, results);
  access.update(results, s.scaling, s.c + row * s.c_row + first_col * Math::word_bytes, 0);
}

template <class Math, class I>
void sparse_kernel(const SparseRows& s) {
  constexpr Index lanes = lanes_of<Math>;
  constexpr int widest = 4;
  for (Index row = 0; row < s.rows; ++row) {
    Index col = 0;
    for (; col + widest * lanes <= s.n; col += widest * lanes) {
      sparse_strip<Math, I, widest, false>(s, row, col, widest * lanes);
    }
    switch ((s.n - col + lanes - 1) / lanes) {
      case 0: break;
      case 1: sparse_strip<Math, I, 1, true>(s, row, col, s.n - col); break;
      case 2: sparse_strip<Math, I, 2, true>(s, row, col, s.n - col); break;
      case 3: sparse_strip<Math, I, 3, true>(s, row, col, s.n - col); break;
      default: sparse_strip<Math, I, widest, true>(s, row, col, s.n - col);
    }
  }
}

}  // namespace
}  // namespace matloom::cpu
