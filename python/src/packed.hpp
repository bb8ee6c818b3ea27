// `matloom.PackedMatrix`: making one, and reading it back.
#pragma once

#include "interpreter.hpp"

namespace matloom::python {

[[noreturn]] void refuse_packed(const char* what);

void add_packed(nb::module_& module);

}  // namespace matloom::python
