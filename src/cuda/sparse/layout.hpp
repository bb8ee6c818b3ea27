// One orientation of a `SparseMatrix`, in slices, in the memory of its device.
#pragma once

#include "cuda/launcher.hpp"
#include "cuda/routes/slices.hpp"

namespace matloom::cuda {

class Layout {
 public:
  /// Analyses `matrix`, whose indices are valid, on `stream`, and waits for it. It takes no values.
  Layout(const SparseOperand& matrix, const SliceKey& key, void* stream);

  [[nodiscard]] const SliceKey& key() const { return key_; }

  /// Reads the matrix's values, in stream order. A graph can capture it.
  void take_values(const SparseOperand& matrix, void* stream) const;

  /// `operands` has B in the strips' format.
  void multiply(const Problem& problem, const Strips& strips, const Operands& operands,
                const SlicePlan& plan, Launcher& launch) const;

 private:
  SliceKey key_;
  Slices slices_{};
  Buffer memory_;
};

}  // namespace matloom::cuda
