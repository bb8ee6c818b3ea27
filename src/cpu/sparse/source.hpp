// What the driver needs of a sparse matrix, in whichever layout.
//
// A very long row would keep one thread busy while the others wait, so it is cut into pieces, by a
// rule that looks at the matrix alone. All pieces are summed first, each into a row of scratch and
// in the order of their columns, which keeps B in the cache. A long row is then the sum of those.
#pragma once

#include <vector>

#include "cpu/sparse/rows.hpp"
#include "cpu/sparse/tables.hpp"

namespace matloom::cpu {

struct Piece {
  Index first;  ///< entry
  Index length;
};

/// The long rows, as compressed rows of ones that pick their pieces' sums.
class LongRows {
 public:
  /// Rows come in rising order, and are cut into equal pieces of at most `longest` entries.
  void add(const CompressedRows& matrix, Index row, Index longest);
  /// After the last `add`. The ones are of `type`.
  void finish(const CompressedRows& matrix, DType type, const Isa& isa);

  [[nodiscard]] const std::vector<Index>& rows() const { return rows_; }
  [[nodiscard]] const std::vector<Piece>& pieces() const { return pieces_; }
  [[nodiscard]] Index entries() const { return entries_; }
  /// `count` of the long rows, from the `first`, with 64-bit indices.
  [[nodiscard]] RowRun sums(Index first, Index count) const;

 private:
  std::vector<Index> rows_, starts_, slots_;
  std::vector<Piece> pieces_;
  Memory ones_;
  Index entries_ = 0;
};

/// Calls `body(kernels, part)` for parts of the strip that together cover its columns.
template <class Body>
void for_each_width(const SparseFormat& format, const DenseStrip& strip, Body body) {
  DenseStrip part = strip;
  for (Index left = strip.bytes; left > 0; left -= part.bytes) {
    // The first that takes all that is left, or else the widest that takes only whole vectors.
    const StripKernels* choice = nullptr;
    for (const StripKernels* x = format.widths; x != format.widths + format.count; ++x) {
      const bool takes_all = x->or_less ? x->bytes >= left : x->bytes == left;
      if (takes_all || (!x->or_less && x->bytes < left)) choice = x;
      if (takes_all) break;
    }
    part.bytes = std::min<Index>(left, choice->bytes);
    body(*choice, part);
    part.b += part.bytes;
    part.c += part.bytes;
  }
}

/// Rows, or pieces, come in *runs*, which start and end only where the layout allows.
class RowSource {
 public:
  /// The most rows that a layout may keep together.
  static constexpr Index largest_group = 256;

  virtual ~RowSource() = default;

  /// The first row of one of so many equal shares of the work; after the last, the row count.
  [[nodiscard]] virtual Index share_start(Index share, Index shares) const = 0;
  /// The last place to stop at or before `row`.
  [[nodiscard]] virtual Index stop_before(Index row) const = 0;
  /// Writes the rows from `first` to `last` that are not long. The strip's C starts at `first`.
  virtual void multiply_rows(Index first, Index last, const SparseFormat& format,
                             const DenseStrip& strip) const = 0;
  /// Writes a share of the pieces. The strip's C has a row for every piece.
  virtual void multiply_pieces(Index share, Index shares, const SparseFormat& format,
                               const DenseStrip& strip) const = 0;

  [[nodiscard]] const LongRows& long_rows() const { return long_rows_; }

 protected:
  LongRows long_rows_;
};

}  // namespace matloom::cpu
