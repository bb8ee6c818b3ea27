// Which compute format a problem's types are multiplied in.
#pragma once

#include "core/problem.hpp"
#include "cpu/isa.hpp"

namespace matloom::cpu {

/// The narrowest kernels, among those whose words are single elements, that give the exact or
/// correctly accumulated sums. `terms` is the most products in one sum.
const PlainKernels& plain_kernels(const Isa& isa, const Problem& problem, Index terms);

/// The fastest format for register tiles.
const Format& tile_format(const Isa& isa, const Problem& problem);

}  // namespace matloom::cpu
