// Sparse times dense on the CPU.
#pragma once

#include "core/backend.hpp"
#include "cpu/machine.hpp"

namespace matloom::cpu {

void multiply_sparse(const SparseProblem& problem, const Machine& machine);
Route sparse_route(const SparseProblem& problem, const Machine& machine);

}  // namespace matloom::cpu
