// The part of the extension that answers questions about matrix engines.
#pragma once

#include <nanobind/nanobind.h>

namespace matloom::python {

void add_tile_queries(nanobind::module_& module);

}  // namespace matloom::python
