// A sparse product on a GPU: a `SparseMatrix` in bundles, and any other matrix in segments.
#pragma once

#include "gpu/backend.hpp"

namespace matloom::cuda {

/// The problem's device must be the current one, and its dense operands' memory checked.
void multiply_sparse(SparseProblem problem, Force force);

PlanSummary summarize_sparse(SparseProblem problem, Force force);

}  // namespace matloom::cuda
