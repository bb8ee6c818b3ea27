// f32 products from f16 slices. Each line of A and B is scaled by a power of two, and each element
// becomes `high + low / 2048`, which holds 22 bits of it. Three products of slices give the sum.
// Tiles of C that meet a line which the slices cannot hold are left to a second, full product.
#pragma once

#include "gpu/routes/copies/plan.hpp"

namespace matloom::gpu::cuda {

/// What remains after rounding to f16 is this many times smaller, so the low slice is scaled up by
/// it.
inline constexpr float low_scale = 2048;
/// In place of the exponent of a line that the slices cannot hold.
inline constexpr std::int16_t unsliced = INT16_MIN;

/// For the kernel that slices an input. Each matrix of the copy is followed by its low slice. Then
/// come the exponents that undo the scaling, in rows of `exponent_pitch`.
struct SliceArguments {
  RepackArguments copy;
  bool across;           ///< whether the copy's columns are the lines
  Index exponent_start;  ///< in bytes
  Index exponent_pitch;
};

/// Whether slices would be as accurate as f32 multiply-adds, and unless `forced`, faster.
bool split_applies(const Problem& problem, const Gpu& gpu, bool forced);

/// Like `plan_repack`. `problem` then describes the high slice.
SliceArguments plan_slices(Problem& problem, Which which);

}  // namespace matloom::gpu::cuda
