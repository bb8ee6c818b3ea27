// The part of the extension that reads DLPack capsules.
#pragma once

#include <nanobind/nanobind.h>

namespace matloom::python {

void add_dlpack(nanobind::module_& module);

}  // namespace matloom::python
