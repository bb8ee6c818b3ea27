// Arrays that belong to no array library, for the command line and for pickles.
#pragma once

#include "interpreter.hpp"

namespace matloom::python {

void add_raw_arrays(nb::module_& module);

}  // namespace matloom::python
