// A GPU made of the CPU, for tests. It runs the portable kernels' own source, with sub-groups of 8,
// 16, 32 or 64 lanes and a model of a matrix engine. Its memory is the host's, its work is done
// when a call returns, and it answers to any device's name.
#pragma once

#include <string_view>
#include <vector>

#include "gpu/platform.hpp"

namespace matloom::gpu::emulated {

/// One for each width that this build has. That of 64 lanes is AMD's gfx942.
const std::vector<const Platform*>& platforms();
/// AMD's other chips. Only their kernels that use the matrix engine are their own.
const std::vector<const Platform*>& borrowing_platforms();
/// Whichever of all those stands for AMD's `chip`, or null.
const Platform* platform_for(std::string_view chip);

/// What `entry_of` gives on this platform.
using Entry = void (*)(const void* arguments, const Operands& operands, Index first_block);

}  // namespace matloom::gpu::emulated
