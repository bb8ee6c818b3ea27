// What `matloom selftest` calls.
#pragma once

#include "interpreter.hpp"

namespace matloom::python {

void add_selftest(nb::module_& module);

}  // namespace matloom::python
