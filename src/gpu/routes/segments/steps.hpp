// The product of a matrix that has no layout of ours.
#pragma once

#include "gpu/sparse/strips.hpp"
#include "platforms/cuda/launcher.hpp"

namespace matloom::cuda {

/// `problem.matrix` has valid indices, and is sorted here unless it `comes_by_row`. If the
/// problem's K is zero, it has no entries and is COO. `operands` has B in the strips' format.
void multiply_borrowed(const SparseProblem& problem, const Strips& strips, const Operands& operands,
                       const Gpu& gpu, Force force, Launcher& launch);

PlanSummary summarize_segments(const SparseProblem& problem, const Strips& strips, const Gpu& gpu,
                               Force force);

}  // namespace matloom::cuda
