// The half of a blocked plan that cannot change a result: what is packed, the blocks along M and N,
// the threads' tasks, the prefetches and the scratch.
#pragma once

#include "cpu/dense/plan.hpp"

namespace matloom::cpu {

/// Completes a plan whose format, tile and cuts of K are chosen. The problem is already arranged.
void choose_blocking(BlockedPlan& plan, const Problem& problem, const Machine& machine,
                     Force force);

}  // namespace matloom::cpu
