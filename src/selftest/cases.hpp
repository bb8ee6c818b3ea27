// Calls that suit a route's kernels, for `matloom selftest` and for the conformance suite.
#pragma once

#include <vector>

#include "selftest/sparse_array.hpp"
#include "selftest/target.hpp"

namespace matloom::test {

/// The types that a GPU's route has kernels for.
std::vector<Types> types_of(GpuRoute route);

struct BatchedSizes {
  Sizes sizes;
  Dims batch{};
};

/// A call with alpha not zero, and with aligned lines. Bits 0, 1 and 2 of `orders` make A, B and C
/// column-major.
Call aligned_call(Maker& maker, Types types, const BatchedSizes& shape, unsigned orders,
                  Fill fill = Fill::small);

/// 90 x 13, with empty rows at both ends and in a run, short ones, and two that any small share
/// cuts.
SparseArray uneven(Maker& maker, Storage storage, DType type, Index longest,
                   Fill fill = Fill::small);

}  // namespace matloom::test
