// A real matrix times a complex one is two real products, one for each component. They take half
// the arithmetic of a complex product, and the real operand need not be converted.
#pragma once

#include "core/problem.hpp"
#include "cpu/isa.hpp"

namespace matloom::cpu {

/// Whether the problem can be computed by components, and gains by it. The answer decides bits, so
/// it depends on no address and no number of threads.
bool suits_components(const Problem& problem, const Isa& isa);

/// The real problem that has the same effect on C.
Problem by_components(Problem problem);

}  // namespace matloom::cpu
