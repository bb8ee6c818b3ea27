// Runs the plan of a dense product.
#pragma once

#include "gpu/planner.hpp"
#include "gpu/platform.hpp"

namespace matloom::gpu {

/// Checks the problem's memory, allocates the workspace and launches the steps in order.
void run_steps(const Platform& platform, const Problem& problem, const Plan& plan);

}  // namespace matloom::gpu
