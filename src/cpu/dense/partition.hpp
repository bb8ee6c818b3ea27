// Sharing a product among threads. Nothing here affects the order of a sum.
#pragma once

#include "cpu/dense/plan.hpp"

namespace matloom::cpu {

/// Sets the plan's task sizes and its `work`, apart from the scratch. No task exceeds `most_rows`
/// by `most_cols`.
void partition(BlockedPlan& plan, const Problem& problem, const Machine& machine, Index most_rows,
               Index most_cols);

/// Cuts tasks into shorter runs of rows, so that a slow core holds up less. For tasks with a single
/// block of B, which a thread packs only once for all its runs.
void split_rows(BlockedPlan& plan, const Problem& problem);

}  // namespace matloom::cpu
