// What the driver needs of a sparse matrix, in whichever layout.
//
// A very long row would keep one thread busy while the others wait, so it is cut into pieces, by a
// rule that looks at the matrix alone. Each piece is summed into a row of scratch, in the order of
// their columns, which keeps B in the cache. A long row is the sum of those, in a second pass. If
// they are too many for one chain of additions, a pass between the two adds them in bunches.
#pragma once

#include <algorithm>
#include <vector>

#include "cpu/convert.hpp"
#include "cpu/sparse/rows.hpp"
#include "cpu/sparse/tables.hpp"

namespace matloom::cpu {

/// The longest piece where a row's bits may not depend on the other rows or on the layout. It is
/// long enough that a piece's own sum costs little, and short enough that the rows of B between its
/// ends stay in the L2 cache.
inline constexpr Index invariant_piece = 256;

/// A bound on the number of pieces. Only rows of more than `length` entries are cut, and each gets
/// fewer than two pieces for every `length` entries.
inline Index most_pieces(Index entries, Index length) { return 2 * (entries / length); }

/// The type in which pieces are added, by a kernel that multiplies each by 1. Complex sums are
/// added as pairs of reals, because a complex 1 times an infinity gives NaN.
inline DType piece_type(DType sums) { return component_of(sums); }

struct Piece {
  Index first;  ///< entry
  Index length;
};

/// The rows that are cut into pieces. Adding up their pieces is itself a sparse product, so the
/// same kernels do it: its matrix has a 1 for each of a row's pieces, and its B is the pieces'
/// sums.
class LongRows {
 public:
  /// Rows come in rising order, and are cut into equal pieces of at most `longest` entries.
  void add(const CompressedRows& matrix, Index row, Index longest);
  /// After the last `add`. `type` is that of the sums.
  void finish(const CompressedRows& matrix, DType type, const Isa& isa);

  [[nodiscard]] const std::vector<Index>& rows() const { return rows_; }
  [[nodiscard]] const std::vector<Piece>& pieces() const { return pieces_; }
  [[nodiscard]] Index entries() const { return entries_; }
  /// The rows of that matrix for `count` long rows from `first` on. Its indices have 64 bits.
  [[nodiscard]] RowRun sums(Index first, Index count) const;

  [[nodiscard]] Index bunches() const { return std::max<Index>(std::ssize(bunch_starts_) - 1, 0); }
  /// The same for bunches. Their sums belong in the rows of scratch that follow the pieces'.
  [[nodiscard]] RowRun bunch_sums(Index first, Index count) const;
  /// The rows of scratch that pieces and bunches take.
  [[nodiscard]] Index partial_sums() const { return std::ssize(pieces_) + bunches(); }

  /// Calls `body(row, count)` for each run of rows, from `first` to `last`, that are not long.
  template <class Body>
  void for_each_gap(Index first, Index last, Body body) const {
    for (auto next = std::ranges::lower_bound(rows_, first); first < last;) {
      const Index end = next != rows_.end() && *next < last ? *next++ : last;
      if (end > first) body(first, end - first);
      first = end + 1;
    }
  }

 private:
  void bunch_pieces();

  std::vector<Index> rows_, starts_, slots_, bunch_starts_, bunch_slots_;
  std::vector<Piece> pieces_;
  Memory ones_;
  Index entries_ = 0;
};

/// The first kernels that take all these bytes, or else the widest that take only whole vectors.
const StripKernels& kernels_for(const SparseFormat& format, Index bytes);

/// Calls `body(kernels, columns)` for ranges of columns that together cover the strip.
template <class Body>
void for_each_width(const SparseFormat& format, const DenseStrip& strip, Body body) {
  DenseStrip columns = strip;
  for (Index left = strip.bytes; left > 0; left -= columns.bytes) {
    const StripKernels& kernels = kernels_for(format, left);
    columns.bytes = std::min<Index>(left, kernels.bytes);
    body(kernels, columns);
    columns.b += columns.bytes;
    columns.c += columns.bytes;
  }
}

/// A layout of a sparse matrix. Its *items* are the rows and, after them, the pieces. A run of
/// items may start and end only where the layout allows. Every layout allows it between the last
/// row and the first piece.
class RowSource {
 public:
  /// The most items that a layout may keep together.
  static constexpr Index largest_group = 256;

  virtual ~RowSource() = default;

  /// The first item of one of so many equal shares of the work.
  [[nodiscard]] virtual Index share_start(Index share, Index shares) const = 0;
  /// The last place to stop at or before `item`.
  [[nodiscard]] virtual Index stop_before(Index item) const = 0;
  /// Multiplies a run of rows, leaving out the long ones, or a run of pieces. The strip's C starts
  /// at item `first`. `scratch` has the plan's `value_bytes`.
  virtual void multiply(Index first, Index last, const SparseFormat& format,
                        const DenseStrip& strip, std::byte* scratch) const = 0;
  /// Whether `multiply` has left out rows for a column that is out of range.
  [[nodiscard]] virtual bool met_bad_column() const { return false; }

  [[nodiscard]] virtual const LongRows& long_rows() const = 0;
};

}  // namespace matloom::cpu
