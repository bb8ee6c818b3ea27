// Contractions. Each comes with a batch of matrix products that has the same result, by which it is
// judged.
#pragma once

#include "selftest/maker.hpp"

namespace matloom::test {

/// The extents of "lmnabc,lpabcq->lmpnq".
struct TensorSizes {
  Index l;
  Index m, n;
  Index p, q;
  Index a, b, c;
};

/// Every array has its axes in a random order in memory.
Call contraction_call(Maker& maker, Types types, TensorSizes sizes, Strides strides,
                      Fill fill = Fill::small);

}  // namespace matloom::test
