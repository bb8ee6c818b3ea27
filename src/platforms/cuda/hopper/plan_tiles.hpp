// Picks the Hopper kernel's tile, and the parts of K, by a model of their time.
#pragma once

#include "platforms/cuda/hopper/plan.hpp"

namespace matloom::gpu::cuda {

/// Coordinates and counts of units are 32-bit, with room to step past an edge.
inline constexpr Index max_coordinate = Index{1} << 30;

struct TileEstimate {
  HopperTile tile;
  int parts;
  double cycles;
};

/// The number of `Units` if K is not cut into parts.
Index count_units(const Problem& problem, const HopperTile& tile);

TileEstimate choose_hopper_tile(const Problem& problem, const Gpu& gpu, const Force& force);

}  // namespace matloom::gpu::cuda
