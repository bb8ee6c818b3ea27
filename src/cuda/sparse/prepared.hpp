// A `SparseMatrix` on a GPU: a checked copy of the caller's arrays, and the layouts that products
// have asked for so far.
#pragma once

#include "cuda/sparse/layout.hpp"

namespace matloom::cuda {

class PreparedMatrix final : public detail::PreparedSparse {
 public:
  /// Reads the view in `stream`'s order, and waits for that.
  PreparedMatrix(const SparseOperand& view, void* stream);

  [[nodiscard]] SparseOperand operand() const override;
  void set_values(const std::byte* values, Index stride, void* stream) override;

  /// Makes the layout if need be, for a product on `stream`. It lives as long as the matrix.
  [[nodiscard]] const Layout& layout(const LayoutKey& key, void* stream) const;
};

}  // namespace matloom::cuda
