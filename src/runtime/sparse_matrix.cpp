#include "matloom/sparse_matrix.hpp"

#include "core/checks.hpp"
#include "core/fail.hpp"
#include "runtime/dispatch.hpp"

namespace matloom {

namespace {

void check_values(const SparseMatrix& matrix, const char* name, const Operand& values, DType type) {
  check_operand("the array of values", values);
  if (values.shape != Dims{matrix.entries()}) {
    refuse(name, " have shape ", values.shape, " but the matrix has ", matrix.entries(),
           " entries");
  }
  if (values.dtype != type) {
    fail(Error::Kind::type, name, " are ", values.dtype, " but the matrix holds ", type);
  }
  if (values.device != matrix.device()) {
    refuse(name, " are on ", values.device, " but the matrix is on ", matrix.device());
  }
  if (values.conjugate && is_complex(values.dtype)) {
    refuse(name, " cannot be a conjugated view: conjugate the matrix instead");
  }
}

const std::byte* bytes_of(const void* data) { return static_cast<const std::byte*>(data); }

}  // namespace

SparseMatrix::SparseMatrix(const SparseOperand& view, void* stream) {
  check_operand("the sparse matrix", view);
  state_ = backend_for(view.device).prepare(view, stream);
  view_ = state_->operand();
}

void SparseMatrix::set_values(const Operand& values, void* stream) {
  check_values(*this, "the new values", values, dtype());
  state_->set_values(bytes_of(values.data), values.strides[0], stream);
}

SparseMatrix SparseMatrix::with_values(const Operand& values, void* stream) const {
  check_values(*this, "the new values", values, values.dtype);
  auto state = state_->with_values(bytes_of(values.data), values.strides[0], values.dtype, stream);
  SparseOperand view = state->operand();
  view.transpose = view_.transpose;
  view.conjugate = view_.conjugate;
  return {std::move(state), view};
}

void SparseMatrix::copy_values(const Output& to, void* stream) const {
  check_values(*this, "the places for the values", to, dtype());
  check_writable(to);
  if (entries() == 0) return;
  state_->copy_values(static_cast<std::byte*>(const_cast<void*>(to.data)), to.strides[0], stream);
}

}  // namespace matloom
