// The kernels' entry points, for `cudaLaunchKernel`. A grid holds fewer blocks than a job may need,
// so the last parameter of each is the `Index` of the launch's first block.
#pragma once

#include "cuda/arguments.hpp"

namespace matloom::cuda {

/// Takes `(GeneralArguments, Operands, Index)`.
const void* general_kernel(DType type, int tile);

/// Takes `(SmallArguments, Operands, Index)`.
const void* small_kernel(DType type);

inline constexpr int copy_threads = 256;

/// Takes `(CopyArguments, Index words, Index)`.
const void* copy_kernel();

}  // namespace matloom::cuda
