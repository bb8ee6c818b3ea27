// The part of the extension that holds prepared sparse matrices, and reads SciPy's in place.
#pragma once

#include <nanobind/nanobind.h>

#include <array>
#include <memory>
#include <optional>

#include "matloom/sparse_matrix.hpp"

namespace matloom::python {

/// A sparse operand, and what keeps it alive whatever other threads do to its Python object.
struct BorrowedSparse {
  SparseOperand operand;   ///< without the type of its values
  nanobind::object dtype;  ///< names that type
  std::array<nanobind::object, 3> arrays;
  std::shared_ptr<const SparseMatrix> matrix;
};

/// Nothing unless `object` is a `SparseMatrix` on the CPU, or SciPy's CSR, CSC or COO with arrays
/// that need no adapting and no message from Python.
std::optional<BorrowedSparse> borrow_sparse(nanobind::handle object);

void add_sparse(nanobind::module_& module);

}  // namespace matloom::python
