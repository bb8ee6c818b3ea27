// The part of the extension behind `matloom.Queue` and `matloom.Event`.
#pragma once

#include <nanobind/nanobind.h>

namespace matloom::python {

void add_queues(nanobind::module_& module);

}  // namespace matloom::python
