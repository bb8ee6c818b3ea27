// Products of two sparse matrices on the CPU.
#pragma once

#include <memory>

#include "core/sparse_results.hpp"
#include "cpu/machine.hpp"

namespace matloom::cpu {

std::unique_ptr<CountedProduct> count_entries(const PairProblem& problem, const Machine& machine);

/// For a dense C.
void multiply_pair(const PairProblem& problem, const Machine& machine);

}  // namespace matloom::cpu
