// Strided copies in host memory.
#pragma once

#include "core/backend.hpp"
#include "cpu/machine.hpp"

namespace matloom::cpu {

/// Threads share a large copy by taking ranges of its outermost axis.
void run_copy(const Copy& copy, const Machine& machine);

}  // namespace matloom::cpu
