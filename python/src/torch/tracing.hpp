// PyTorch's tracers and dispatch modes see only operators, and so would miss a plain product.
#pragma once

#include "arguments.hpp"

namespace matloom::python {

/// Whether the call has a tensor, and a tracer or a mode looks on.
bool is_watched(const Arguments& x);

/// Multiplies through matloom's operator. Null if the operator cannot express the call and nothing
/// is recording a graph, so that it may run unseen.
nb::object multiply_in_view(const Arguments& x);

}  // namespace matloom::python
