// A product at the entries of a pattern, on the CPU.
#pragma once

#include "core/sparse_results.hpp"
#include "cpu/machine.hpp"

namespace matloom::cpu {

void multiply_sampled(const SampledProblem& problem, const Machine& machine);

}  // namespace matloom::cpu
