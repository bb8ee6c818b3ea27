// The product of a matrix that has no layout of ours.
#pragma once

#include "gpu/launcher.hpp"
#include "gpu/sparse/strips.hpp"

namespace matloom::gpu {

/// `problem.matrix` has valid indices, and is sorted here unless it `comes_by_row`. If the
/// problem's K is zero, it has no entries and is COO. `operands` has B in the strips' format.
void multiply_segments(const SparseProblem& problem, const Strips& strips, const Operands& operands,
                       const Gpu& gpu, const Force& force, Launcher& launch);

PlanSummary summarize_segments(const SparseProblem& problem, const Strips& strips, const Gpu& gpu,
                               const Force& force, const Kernels& kernels);

}  // namespace matloom::gpu
