// The layout of a prepared matrix. Within a window of neighbouring rows, which tend to share rows
// of B, the rows are sorted by length and grouped into slices. A kernel then sums several rows side
// by side, and successive loops have similar lengths. Otherwise a short row would spend most of its
// time on the mispredicted branch that ends its loop.
#pragma once

#include "cpu/sparse/plan.hpp"
#include "cpu/sparse/source.hpp"

namespace matloom::cpu {

/// All but the values, so that several matrices can share it.
class SlicedPattern {
 public:
  /// All that a layout depends on, besides the matrix.
  struct Key {
    bool transpose;
    DType cast;
    DType type;  ///< of the values
    Index piece_length;
    bool fine;  ///< smaller windows, for products that keep many threads busy on few rows
    bool runs;  ///< a run of consecutive columns is stored as its first index alone

    friend bool operator==(const Key&, const Key&) = default;
  };

  static Key key_for(const SparseProblem& problem, const SparsePlan& plan);
  /// False for a matrix with more rows or columns than a slice can number.
  static bool can_hold(const SparseProblem& problem);
  static Index piece_length(Index entries, const Problem& problem);

  /// `matrix.transpose` is as in the key.
  SlicedPattern(const SparseOperand& matrix, const Key& key, const Machine& machine);
  [[nodiscard]] const Key& key() const { return key_; }
  [[nodiscard]] bool has_runs() const { return windows_.back().col_place < windows_.back().place; }

 private:
  friend class SlicedRows;

  /// Where a window starts.
  struct Window {
    Index item;
    Index slice;
    Index place;              ///< in `values_`
    Index col_place = place;  ///< in `cols_`
  };

  [[nodiscard]] Piece entries_of(Index item) const;
  void plan_windows(Index first, Index last);
  template <class Column>
  void find_patterns(Column* cols, Index extent);
  template <class Item, class Read>
  void interleave(Item* to, Read read, const Machine& machine) const;
  [[nodiscard]] const Window& window_at(Index item) const;

  Key key_;
  CompressedRows rows_;          ///< without its columns, once they are sliced
  bool narrow_;                  ///< columns have 16 bits
  std::vector<Window> windows_;  ///< and one more, where the last ends

  std::vector<Slice> slices_;
  LongRows long_rows_;
  Memory cols_;
};

class SlicedRows final : public RowSource {
 public:
  SlicedRows(std::shared_ptr<const SlicedPattern> pattern, const SparseOperand& matrix,
             const Machine& machine);
  void take_values(const SparseOperand& matrix, const Machine& machine);
  /// The memory that it holds, but for what does not grow with the matrix.
  [[nodiscard]] Index bytes() const;

  [[nodiscard]] Index share_start(Index share, Index shares) const override;
  [[nodiscard]] Index stop_before(Index item) const override;
  void multiply(Index first, Index last, const SparseFormat& format, const DenseStrip& strip,
                std::byte* scratch) const override;
  [[nodiscard]] const LongRows& long_rows() const override { return pattern_->long_rows_; }

 private:
  std::shared_ptr<const SlicedPattern> pattern_;
  Memory values_;
};

}  // namespace matloom::cpu
