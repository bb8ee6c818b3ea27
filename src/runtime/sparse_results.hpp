// Runs products of two sparse matrices, and sampled ones, on a back end.
#pragma once

#include "matloom/sparse_matrix.hpp"
#include "runtime/dispatch.hpp"

namespace matloom {

/// For a dense C.
void dispatch(const Backend& backend, const PairProblem& problem);
/// First copies a dense input that the back end could not read, or that C overlaps.
void dispatch(const Backend& backend, SampledProblem problem);

/// For a sparse C.
std::unique_ptr<CountedProduct> count_entries(const Backend& backend, const PairProblem& problem);
SparseMatrix multiply_into_matrix(const Backend& backend, const PairProblem& problem);

Explanation explain(const Backend& backend, const PairProblem& problem);

}  // namespace matloom
