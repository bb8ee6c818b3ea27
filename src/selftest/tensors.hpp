// Contractions. Each comes with a batch of matrix products that has the same result, by which it is
// judged.
#pragma once

#include <functional>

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

/// An array of this shape, which `make` is asked for with its axes in a random order.
Array shuffled(Maker& maker, const Dims& shape, const std::function<Array(const Dims&)>& make);

}  // namespace matloom::test
