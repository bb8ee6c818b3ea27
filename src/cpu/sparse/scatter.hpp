// A borrowed, transposed matrix times a vector. Its entries do not come by row, and sorting them
// would take several times as long as adding each to its row's sum where it stands.
#pragma once

#include "core/backend.hpp"
#include "cpu/machine.hpp"

namespace matloom::cpu {

bool scatters(const SparseProblem& problem);

/// One thread adds the entries in their stored order, and checks each index as it comes to it. A
/// long row is summed in pieces. C is written only at the end, so a bad index leaves it untouched.
void multiply_scattering(const SparseProblem& problem, const Machine& machine);

PlanSummary summarize_scattering(const SparseProblem& problem);

}  // namespace matloom::cpu
