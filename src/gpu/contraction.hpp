// Chooses how a contraction becomes a batch of products: a pure function of the contraction.
#pragma once

#include "core/arrangement.hpp"
#include "gpu/gpu.hpp"

namespace matloom::gpu {

/// A forced tile is a place in the list of all arrangements.
Arrangement choose_arrangement(const Contraction& x, const Force& force);

}  // namespace matloom::gpu
