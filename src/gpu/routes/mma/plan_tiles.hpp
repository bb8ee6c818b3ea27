// Chooses the mma route's tile and the parts of K, by a model of their time.
#pragma once

#include <limits>
#include <span>

#include "gpu/routes/mma/plan.hpp"

namespace matloom::gpu::mma {

bool is_wide(DType format, bool tf32);

std::span<const MmaTile> tiles_of(DType format, bool tf32);

/// As many as leave room for the blocks that a multiprocessor could run at once. One more than K
/// has slabs lets all of those start together, and is never filled.
int half_stages(const MmaTile& tile, Index blocks, Index k, const Gpu& gpu);

/// The ring of stages, and later the tile's sums. A short K needs only some of the stages, but the
/// kernel for other formats than halves reads one step past its end.
int shared_bytes(const Problem& p, const MmaTile& tile, Index blocks, Index k, const Gpu& gpu);

/// What 128 bytes of a row of halves take beyond `copy_cycles`.
double unaligned_cycles(const MmaInput& x);

/// A tile and a count of parts, with an estimate of their time.
struct Estimate {
  int tile = 0;
  Index parts = 1;
  double cycles = std::numeric_limits<double>::infinity();
};

/// Of `args`, it reads only the format and the ways in which the inputs are copied.
Estimate best_estimate(const Problem& p, const MmaArguments& args, const Gpu& gpu,
                       const Force& force);

}  // namespace matloom::gpu::mma
