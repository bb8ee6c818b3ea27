// Chooses the tile in which the small kernels sum a box, and estimates their time.
#pragma once

#include "gpu/routes/small/plan.hpp"

namespace matloom::gpu {

/// Whether the problem is in f16 or bf16, and the matrix engine may sum it.
bool has_wide_subgroup_tiles(const Problem& problem, const Gpu& gpu);

SmallTile choose_small_tile(const Problem& problem, const Box& box, const Gpu& gpu,
                            const Force& force);

/// The kernel's time; see routes/cycles.hpp.
double small_cycles(const Problem& problem, const SmallArguments& args, const Gpu& gpu);

/// For lines and steps of K that lie so many bytes apart in shared memory.
Spread choose_spread(int line_stride, int k_stride);

}  // namespace matloom::gpu
