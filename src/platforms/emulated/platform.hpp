// A GPU made of the CPU, for tests. It runs the portable kernels' own source, with sub-groups of 8,
// 16, 32 or 64 lanes and a model of a matrix engine. Its memory is the host's, its work is done
// when a call returns, and it answers to any device's name.
#pragma once

#include <vector>

#include "gpu/platform.hpp"

namespace matloom::gpu::emulated {

/// One for each width that this build has.
const std::vector<const Platform*>& platforms();

/// What `entry_of` gives on this platform.
using Entry = void (*)(const void* arguments, const Operands& operands, Index first_block);

/// Each copy of the kernels defines its own.
template <int Lanes>
const Kernels& kernels_for();

}  // namespace matloom::gpu::emulated
