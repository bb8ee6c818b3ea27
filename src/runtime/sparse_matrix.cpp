#include "matloom/sparse_matrix.hpp"

#include "core/checks.hpp"
#include "core/fail.hpp"
#include "runtime/dispatch.hpp"

namespace matloom {

SparseMatrix::SparseMatrix(const SparseOperand& view, void* stream) {
  check_operand("the sparse matrix", view);
  state_ = backend_for(view.device).prepare(view, stream);
  view_ = state_->operand();
}

void SparseMatrix::set_values(const Operand& values, void* stream) {
  check_operand("the array of values", values);
  if (values.shape != Dims{entries()}) {
    refuse("the new values have shape ", values.shape, " but the matrix has ", entries(),
           " entries");
  }
  if (values.dtype != dtype()) {
    fail(Error::Kind::type, "the new values are ", values.dtype, " but the matrix holds ", dtype());
  }
  if (values.device != device()) {
    refuse("the new values are on ", values.device, " but the matrix is on ", device());
  }
  if (values.conjugate && is_complex(values.dtype)) {
    refuse("the new values cannot be a conjugated view: conjugate the matrix instead");
  }
  state_->set_values(static_cast<const std::byte*>(values.data), values.strides[0], stream);
}

}  // namespace matloom
