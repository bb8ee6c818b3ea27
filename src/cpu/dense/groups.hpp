// A grouped product. Each group is planned as a product of its own, and the tasks of all are shared
// among the threads together.
#pragma once

#include "cpu/backend.hpp"

namespace matloom::cpu {

/// Refuses ends that fall or pass M.
void multiply_groups(const Problem& problem, const Machine& given, Force force);

/// The plan of a group of average size. It does not read the ends.
PlanSummary summarize_groups(const Problem& problem, const Machine& machine, Force force);

}  // namespace matloom::cpu
