// A sparse operand from its three arrays, which may be any library's.
#pragma once

#include <string_view>

#include "arrays/library.hpp"

namespace matloom::python {

enum class Form : std::uint8_t { coo, csr, csc };

std::optional<Form> form_named(std::string_view name);

void check_sparse_axes(const char* what, const Dims& shape);

// Below, `major` is the index pointer of CSR or CSC, or COO's row indices, and `minor` is the other
// array of indices.

/// Refuses arrays whose types, devices or lengths do not go together. The library cannot check
/// these, since it sees only where each array starts. It needs no GIL.
void check_sparse_arrays(const char* what, Form form, const Dims& shape, const Output& major,
                         const Output& minor, const Output& values);

/// The matrix over checked arrays, or nothing if one of them needs a copy. It needs no GIL.
std::optional<SparseOperand> borrow_sparse(Form form, const Dims& shape, const Operand& major,
                                           const Operand& minor, const Operand& values);

/// Checks the arrays, copies those that cannot be borrowed, and fills `x`.
void assemble_sparse(const char* what, Form form, const Dims& shape, Array& major, Array& minor,
                     Array& values, Array& x);

/// The same for a matrix of SciPy's or CuPy's, whose arrays `library` reads.
void read_sparse_attributes(const char* what, nb::handle matrix, Form form, const Library& library,
                            Array& x);

/// A matrix of SciPy's or CuPy's in any other format as CSR, with its stored zeros.
nb::object to_csr(nb::handle matrix);

/// Where the entries of a CSR matrix on the CPU end.
inline Index last_row_start(const SparseOperand& s) {
  return s.index_dtype == DType::i32 ? static_cast<const std::int32_t*>(s.row_data)[s.rows]
                                     : static_cast<const std::int64_t*>(s.row_data)[s.rows];
}

/// Sets the type, shape and device in `x.view` from `x.sparse`.
void outline_sparse(Array& x);

}  // namespace matloom::python
