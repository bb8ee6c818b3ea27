// What `matloom.torch.matmul` needs of the extension.
#pragma once

#include "interpreter.hpp"

namespace matloom::python {

void add_torch_operator(nb::module_& module);

}  // namespace matloom::python
