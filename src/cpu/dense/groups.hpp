// A grouped product. Each group is planned as a product of its own, and the tasks of all are shared
// among the threads together.
#pragma once

#include <vector>

#include "cpu/backend.hpp"

namespace matloom::cpu {

/// The first row of each group, and the end of the last. Refuses ends that fall or pass `rows`.
std::vector<Index> read_bounds(const Groups& groups, Index rows, const Isa& isa);

void multiply_groups(const Problem& problem, const Machine& given, Force force);

/// The plan of a group of average size. It does not read the ends.
PlanSummary summarize_groups(const Problem& problem, const Machine& machine, Force force);

}  // namespace matloom::cpu
