// `einsum`, and what python/matloom/_einsum.py needs for the calls that take several steps.
#pragma once

#include "interpreter.hpp"

namespace matloom::python {

void add_einsum(nb::module_& module);

/// `explain` for a call whose first argument is subscripts.
nb::object explain_einsum(PyObject* const* args, Py_ssize_t count, PyObject* keywords);

}  // namespace matloom::python
