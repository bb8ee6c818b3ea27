// One orientation of a `SparseMatrix`, in bundles, in the memory of its device.
#pragma once

#include "gpu/routes/bundles/plan.hpp"

namespace matloom::cuda {

class Layout {
 public:
  /// Analyses `matrix`, whose indices are valid, on `stream`, for which it waits. It takes no
  /// values.
  Layout(const SparseOperand& matrix, const LayoutKey& key, void* stream);

  [[nodiscard]] const LayoutKey& key() const { return key_; }
  [[nodiscard]] const Bundles& bundles() const { return bundles_; }
  [[nodiscard]] const CutRows& cut_rows() const { return cut_rows_; }

  /// Reads the matrix's values, in stream order. A graph can capture it.
  void take_values(const SparseOperand& matrix, void* stream) const;

 private:
  LayoutKey key_;
  Bundles bundles_{};
  CutRows cut_rows_{};
  Index places_ = 0;              ///< for entries, present or not
  const int* sources_ = nullptr;  ///< for each place, where the matrix has its value, or `nowhere`
  Buffer memory_;
};

}  // namespace matloom::cuda
