// The part of the extension that uses NumPy's C API.
#pragma once

#include <Python.h>

namespace matloom::python {

/// Adds `matmul` and `address` to the module. False, with an exception set, on failure.
bool add_ndarray_functions(PyObject* module);

}  // namespace matloom::python
