// The products whose result is sparse. Their Python side is matloom/_sparse_results.py.
#pragma once

#include "arguments.hpp"

namespace matloom::python {

/// Whether that must see a call of `matmul` first: if the result is sparse, or a sparse operand is
/// a vector or a batch.
bool needs_sparse_shapes(const Arguments& x);

/// Whether an operand is a sparse vector or batch.
bool has_sparse_batch(const Arguments& x);

void add_sparse_results(nb::module_& module);

}  // namespace matloom::python
