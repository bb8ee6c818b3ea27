// A `SparseMatrix` on the CPU: a checked copy of the caller's arrays, and the layouts that products
// have asked for so far.
#pragma once

#include <list>
#include <mutex>

#include "core/backend.hpp"
#include "cpu/sparse/sliced.hpp"

namespace matloom::cpu {

class PreparedMatrix final : public detail::PreparedSparse {
 public:
  PreparedMatrix(const SparseOperand& view, const Machine& machine);

  [[nodiscard]] SparseOperand operand() const override { return matrix_; }
  void set_values(const std::byte* values, Index stride) override;

  /// Makes the layout, or brings its values up to date, if need be. It lives as long as the matrix.
  [[nodiscard]] const SlicedRows& layout(const SlicedRows::Key& key, const Machine& machine) const;

 private:
  struct Kept {
    Kept(const SparseOperand& matrix, const SlicedRows::Key& key, const Machine& machine)
        : rows(matrix, key, machine) {}
    SlicedRows rows;
    bool current = true;
  };

  const Isa* isa_;
  SparseOperand matrix_;
  Memory row_data_, col_indices_, values_;
  mutable std::mutex mutex_;
  mutable std::list<Kept> layouts_;
};

}  // namespace matloom::cpu
