// Lists the Hopper kernel's tiles and cuts of K, and picks among them by a model of their time.
#pragma once

#include "platforms/cuda/hopper/plan.hpp"

namespace matloom::gpu::cuda {

/// Coordinates and counts of units are 32-bit, with room to step past an edge.
inline constexpr Index max_coordinate = Index{1} << 30;

/// `Force::tile` reaches every kernel as it counts up to this. For a layer kernel, it is a place in
/// the list of all choices.
inline constexpr int forced_hopper_tiles = 31;

/// The matrices of C. Each group counts as one.
inline Index count_results(const Problem& p) {
  return batch_count(p.batch) / p.epilogue.items_per_result();
}

/// The columns of C in a tile.
inline int col_step(const Problem& p, const HopperTile& tile) {
  return p.epilogue.has_gate() ? tile.cols / 2 : tile.cols;
}

/// The number of `Units` if K is not cut into parts. With groups it is an estimate.
Index count_units(const Problem& problem, const HopperTile& tile);

/// A cluster lies within one of the chip's divisions, which differ from card to card. All but one
/// can be trusted to have 16 multiprocessors, and that one half as many. Pairs fill any division.
inline int usable_multiprocessors(const HopperTile& tile, const Gpu& gpu) {
  if (tile.depth <= 2) return gpu.multiprocessors;
  constexpr int division = 16;
  const auto blocks_in = [&](int multiprocessors) {
    return multiprocessors * tile.resident / tile.depth * tile.depth;
  };
  const int whole = std::max(gpu.multiprocessors / division - 1, 0);
  const int blocks = whole * blocks_in(division) + blocks_in(division / 2);
  return std::min(blocks / tile.resident, gpu.multiprocessors);
}

/// How many run at one time. Blocks that share K count singly.
int count_clusters(const HopperTile& tile, const Gpu& gpu);

/// The stages that all of K takes.
Index count_steps(const Problem& problem, const HopperTile& tile);

HopperChoice choose_hopper_tile(const Problem& problem, const Gpu& gpu, const Force& force);

}  // namespace matloom::gpu::cuda
