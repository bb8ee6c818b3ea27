// The part of the extension that holds prepared sparse matrices.
#pragma once

#include "arrays/library.hpp"

namespace matloom::python {

/// A `Prepared` for a matrix that was made on the stream of `like`.
nb::object to_python(SparseMatrix matrix, const Array& like);

void add_prepared(nb::module_& module);

}  // namespace matloom::python
