// NumPy's C API. It is loaded at first use, so that `import matloom` does not import NumPy, and a
// program can still set the variables that NumPy reads as it loads.
#pragma once

#include "interpreter.hpp"

#define NPY_NO_DEPRECATED_API NPY_2_0_API_VERSION
#define NPY_TARGET_VERSION NPY_2_0_API_VERSION
#define PY_ARRAY_UNIQUE_SYMBOL matloom_numpy_api
#ifndef MATLOOM_DEFINE_NUMPY_API
#define NO_IMPORT_ARRAY
#endif
#include <numpy/arrayobject.h>

namespace matloom::python {

void load_numpy();

/// Comes before any other use of the API.
inline void need_numpy() {
  if (PyArray_API == nullptr) load_numpy();
}

inline PyArrayObject* as_array(nb::handle object) {
  return reinterpret_cast<PyArrayObject*>(object.ptr());
}

}  // namespace matloom::python
