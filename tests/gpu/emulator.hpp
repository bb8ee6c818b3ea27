// Runs the GPU kernels' own source on the CPU, so that a machine without a GPU tests their
// indexing.
#pragma once

#include "gpu/planner.hpp"

namespace matloom::cuda {

/// For a problem in host memory.
void emulate(const Problem& problem, const Choice& choice);
void emulate(const Copy& copy);

}  // namespace matloom::cuda
