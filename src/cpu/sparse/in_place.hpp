// A borrowed matrix, multiplied from its own arrays wherever they are compressed rows already.
#pragma once

#include <atomic>
#include <optional>

#include "cpu/costs.hpp"
#include "cpu/sparse/plan.hpp"
#include "cpu/sparse/source.hpp"

namespace matloom::cpu {

class InPlaceRows final : public RowSource {
 public:
  /// Checks the indices, except for the columns that a `staged` plan leaves to `multiply`.
  InPlaceRows(const SparseProblem& problem, const SparsePlan& plan, const Machine& machine);

  /// Values that are stored by row but have another type are converted during the product, this
  /// many at most at a time. No row that is multiplied whole is longer.
  static constexpr Index most_converted = longest_chain;

  static Index piece_length(Index entries, const Problem& problem);

  [[nodiscard]] Index share_start(Index share, Index shares) const override;
  [[nodiscard]] Index stop_before(Index item) const override { return item; }
  void multiply(Index first, Index last, const SparseFormat& format, const DenseStrip& strip,
                std::byte* scratch) const override;
  [[nodiscard]] bool met_bad_column() const override { return bad_column_; }
  [[nodiscard]] const LongRows& long_rows() const override { return long_rows_; }

 private:
  /// Adds those of these rows that have more than `length` entries, in rising order.
  void find_long_rows(Index first, Index last, Index length);
  template <class I>
  void multiply_run(const I* starts, Index rows, Index c_row, const SparseFormat& format,
                    const DenseStrip& strip, std::byte* scratch) const;
  /// Converts the values of these entries into `scratch`. Returns where entry 0's would be.
  const std::byte* converted(Index first, Index last, std::byte* scratch) const;

  CompressedRows rows_;
  RowValues values_;
  LongRows long_rows_;
  std::optional<Converter> convert_;  ///< if `values_` are not yet in the kernels' type
  Index stored_size_, value_size_;
  std::vector<Index> long_entries_;  ///< the running total of the long rows' entries
  Index cols_;
  const IndexChecks* checks_;  ///< null if the columns are known to be good
  mutable std::atomic<bool> bad_column_ = false;
};

}  // namespace matloom::cpu
