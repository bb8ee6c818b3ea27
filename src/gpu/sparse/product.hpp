// A sparse product on a GPU: a `SparseMatrix` in bundles, and any other matrix in segments.
#pragma once

#include "gpu/stream.hpp"

namespace matloom::gpu {

// Both may only be called inside a `DeviceScope`.

void multiply_sparse(SparseProblem problem, const Gpu& gpu, const Force& force,
                     const Stream& stream);

PlanSummary summarize_sparse(SparseProblem problem, const Gpu& gpu, const Force& force,
                             const Kernels& kernels);

}  // namespace matloom::gpu
