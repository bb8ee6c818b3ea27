// The kernels that this build has: the machine code for each chip, and the names in it.
#pragma once

#include <span>

#include "gpu/kernels.hpp"

namespace matloom::gpu::hip {

struct Image {
  const char* chip;  ///< such as `gfx90a`
  const void* code;  ///< for `hipModuleLoadData`
  const Kernels& (*kernels)();
};

std::span<const Image> images();

/// The name under which an image holds the kernel that `entry_of` gave.
const char* kernel_name(const void* entry);

}  // namespace matloom::gpu::hip
