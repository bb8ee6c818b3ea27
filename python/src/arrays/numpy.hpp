// NumPy arrays, and whatever else `numpy.asarray` takes.
#pragma once

#include "arrays/library.hpp"
#include "numpy_api.hpp"

namespace matloom::python {

/// Fills `view` if the elements of `array`, which have this type, can be addressed where they are.
bool describe_in_place(PyArrayObject* array, DType type, Output& view);

/// Refuses a masked array that hides a value, also inside lists.
void check_unmasked(const char* what, nb::handle value);

}  // namespace matloom::python
