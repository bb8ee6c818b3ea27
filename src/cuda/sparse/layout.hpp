// One orientation of a `SparseMatrix`, in bundles, in the memory of its device.
#pragma once

#include "cuda/launcher.hpp"
#include "cuda/routes/bundles.hpp"

namespace matloom::cuda {

class Layout {
 public:
  /// Analyses `matrix`, whose indices are valid, on `stream`, and waits for it. It takes no values.
  Layout(const SparseOperand& matrix, const LayoutKey& key, void* stream);

  [[nodiscard]] const LayoutKey& key() const { return key_; }

  /// Reads the matrix's values, in stream order. A graph can capture it.
  void take_values(const SparseOperand& matrix, void* stream) const;

  /// `operands` has B in the strips' format.
  void multiply(const Problem& problem, const Strips& strips, const Operands& operands,
                const BundlePlan& plan, Launcher& launch) const;

 private:
  LayoutKey key_;
  Bundles bundles_{};
  Buffer memory_;
};

}  // namespace matloom::cuda
