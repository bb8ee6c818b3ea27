// NVIDIA's GPUs. This header is free of CUDA's own.
#pragma once

#include "gpu/platform.hpp"

namespace matloom::gpu::cuda {

/// It does not touch CUDA until it is used.
const Platform& platform();

}  // namespace matloom::gpu::cuda
