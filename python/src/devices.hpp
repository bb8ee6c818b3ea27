// Devices as Python names them: "cpu", or a kind of GPU and an index, as in "cuda:0".
#pragma once

#include "interpreter.hpp"

namespace matloom::python {

/// Reads the `str` of any object. A kind without an index is the first of that kind.
Device to_device(nb::handle name);
nb::str from_device(Device device);

void add_devices(nb::module_& module);

}  // namespace matloom::python
