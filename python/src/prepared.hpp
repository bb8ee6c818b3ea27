// The part of the extension that holds prepared sparse matrices.
#pragma once

#include "interpreter.hpp"

namespace matloom::python {

void add_prepared(nb::module_& module);

}  // namespace matloom::python
