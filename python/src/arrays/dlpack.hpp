// Arrays that have `__dlpack__`.
#pragma once

#include "arrays/library.hpp"

namespace matloom::python {

/// Describes the memory in a capsule, which goes on owning it. Returns whether it may be written.
bool read_capsule(const char* what, nb::handle capsule, Output& view);

/// A NumPy view of an array on the CPU.
nb::object view_through_dlpack(const char* what, nb::handle array);

}  // namespace matloom::python
