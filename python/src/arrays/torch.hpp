// PyTorch's tensors as operands.
#pragma once

#include "arrays/library.hpp"

namespace matloom::python {

/// Null until a caller has passed a tensor.
inline const Library* loaded_torch = nullptr;

/// Whether forward-mode differentiation is under way, so that a tensor may have a tangent.
bool in_forward_mode();

/// Refuses a tensor whose derivative the product would drop.
void check_gradient(const char* what, nb::handle tensor);

/// PyTorch's caching allocator. It needs no GIL to allocate.
Allocator& torch_allocator();

}  // namespace matloom::python
