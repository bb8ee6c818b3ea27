// Sharing a product among threads. Nothing here affects the order of a sum.
#pragma once

#include "cpu/dense/plan.hpp"

namespace matloom::cpu {

/// What the caches and the workspace allow a task.
struct TaskLimits {
  Index rows;
  Index cols;
  Index block_cols;     ///< of B, which a thread holds at a time
  Index in_place_rows;  ///< B is packed if more rows than these pass over a block of it
};

/// Sets the plan's task sizes, its threads and `pack_b`.
void partition(BlockedPlan& plan, const Problem& problem, const Machine& machine,
               const TaskLimits& limits);

}  // namespace matloom::cpu
