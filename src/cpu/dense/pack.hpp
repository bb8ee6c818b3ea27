// Packing: from any strides and any element type to the words that a format's kernels read.
//
// Elements are converted along the axis on which they lie closest, grouped into words, and then
// transposed if that axis is not the one that the kernel wants.
#pragma once

#include "core/problem.hpp"
#include "cpu/convert.hpp"
#include "cpu/isa.hpp"

namespace matloom::cpu {

/// Words that `k` elements take along K, with the format's padding.
inline Index words_of(const Format& format, Index k) {
  return format.group == 1 ? k : round_up(ceil_div(k, format.group), format.block);
}

/// Whether neighbours along a row are closer than neighbours along a column.
inline bool lies_along_rows(const Matrix& x, Index rows, Index cols) {
  return rows == 1 ||
         (cols > 1 && x.col != 0 && (x.row == 0 || std::abs(x.col) <= std::abs(x.row)));
}

class Packer {
 public:
  /// Converts blocks of `operand`'s type to the type `element`. `stage` is scratch for data that
  /// has been converted but not yet rearranged.
  Packer(const Isa& isa, const Format& format, const Matrix& operand, DType element,
         std::byte* stage);

  /// The size of `stage` for blocks with no side above `side` words.
  static Index stage_bytes(const Format& format, Index side);

  /// A `rows` x `k` block, as rows of words `to_row` bytes apart.
  void rows(const Matrix& from, Index rows, Index k, std::byte* to, Index to_row) const;

  /// A `k` x `cols` block, as panels that each hold all its rows of words.
  void panels(const Matrix& from, Index k, Index cols, const Panels& to) const;

  /// Zeroes the rows that the format reads beyond those of such a block.
  void pad(Index k, Index cols, const Panels& to) const;

 private:
  void spread(const Matrix& from, Index k, Index cols, const Panels& to) const;

  const Format& format_;
  Transpose transpose_;
  void (*spread_)(const Spread&);
  Converter convert_;
  bool native_;
  Index element_bytes_;
  std::byte* stage_;
};

}  // namespace matloom::cpu
