// A borrowed matrix, multiplied from its own arrays wherever they are compressed rows already.
#pragma once

#include "cpu/sparse/source.hpp"

namespace matloom::cpu {

class InPlaceRows final : public RowSource {
 public:
  /// The indices must have been checked. The sums are of `type`.
  InPlaceRows(const SparseOperand& matrix, const Problem& problem, DType type,
              const Machine& machine);

  static Index piece_length(Index entries, const Problem& problem);

  [[nodiscard]] Index share_start(Index share, Index shares) const override;
  [[nodiscard]] Index stop_before(Index item) const override { return item; }
  void multiply(Index first, Index last, const SparseFormat& format,
                const DenseStrip& strip) const override;

 private:
  void multiply_run(const void* starts, Index rows, Index c_row, const SparseFormat& format,
                    DenseStrip strip) const;

  CompressedRows rows_;
  RowValues values_;
};

}  // namespace matloom::cpu
