// A layer whose epilogue its back end does not fuse. The first step is an ordinary
// product into workspace, in the arithmetic type, and the second applies the rest of the epilogue.
#pragma once

#include <cstddef>

#include "core/backend.hpp"

namespace matloom {

template <class AnyProblem>
bool takes_two_steps(const Backend& backend, const AnyProblem& problem) {
  return is_layer(dense_part(problem)) && !backend.fuses(problem);
}

/// The size of the sums.
std::size_t sums_bytes(const Problem& problem);

/// Writes alpha times the sums to `sums`.
Problem first_step(Problem problem, std::byte* sums);
SparseProblem first_step(const SparseProblem& problem, std::byte* sums);

/// For `Backend::store`.
Problem second_step(Problem problem, std::byte* sums);

}  // namespace matloom
