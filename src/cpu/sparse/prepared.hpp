// A `SparseMatrix` on the CPU: a checked copy of the caller's arrays, and the layouts that products
// have asked for so far.
#pragma once

#include <atomic>

#include "core/backend.hpp"
#include "cpu/sparse/sliced.hpp"

namespace matloom::cpu {

class PreparedMatrix final : public detail::PreparedSparse {
 public:
  PreparedMatrix(const SparseOperand& view, const Machine& machine);
  ~PreparedMatrix() override;

  [[nodiscard]] SparseOperand operand() const override { return matrix_; }
  void set_values(const std::byte* values, Index stride, void* stream) override;

  /// Makes the layout, or brings its values up to date, if need be. It lives as long as the matrix.
  [[nodiscard]] const SlicedRows& layout(const SlicedRows::Key& key, const Machine& machine) const;

 private:
  struct Kept {
    SlicedRows rows;
    Kept* next;
    std::atomic<bool> current = true;
  };

  [[nodiscard]] Kept* find(const SlicedRows::Key& key) const;

  const Isa* isa_;
  SparseOperand matrix_;
  Memory row_data_, col_indices_, values_;
  mutable std::atomic<Kept*> layouts_ = nullptr;  ///< only grows, so readers need no lock
  mutable std::atomic<int> builder_ = 0;  ///< the process in which a thread is at work on one
};

}  // namespace matloom::cpu
