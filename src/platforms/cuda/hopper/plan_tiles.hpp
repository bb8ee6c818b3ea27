// Lists the Hopper kernel's tiles and cuts of K, and picks among them by a model of their time.
#pragma once

#include "platforms/cuda/hopper/plan.hpp"

namespace matloom::gpu::cuda {

/// Coordinates and counts of units are 32-bit, with room to step past an edge.
inline constexpr Index max_coordinate = Index{1} << 30;

/// `Force::tile` reaches every kernel as it counts up to this.
inline constexpr int forced_hopper_tiles = 28;

/// The number of `Units` if K is not cut into parts.
Index count_units(const Problem& problem, const HopperTile& tile);

/// How many run at one time.
int count_clusters(const HopperTile& tile, const Gpu& gpu);

/// The stages that all of K takes.
Index count_steps(const Problem& problem);

HopperChoice choose_hopper_tile(const Problem& problem, const Gpu& gpu, const Force& force);

}  // namespace matloom::gpu::cuda
