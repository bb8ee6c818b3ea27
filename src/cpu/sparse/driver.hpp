// Sparse times dense on the CPU.
#pragma once

#include "core/problem.hpp"
#include "cpu/machine.hpp"

namespace matloom::cpu {

void multiply_sparse(const SparseProblem& problem, const Machine& machine);

}  // namespace matloom::cpu
