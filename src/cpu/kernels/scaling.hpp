// The one definition of how alpha and beta are applied. The store uses it, and so do the kernels
// when the store lets them write C themselves (see store.hpp).
#pragma once

#include "cpu/kernels/vector.hpp"

namespace matloom::cpu {
namespace {

MATLOOM_INLINE bool is_plain(const Scaling& scaling) {
  return scaling.unit_alpha && scaling.update == Scaling::Update::overwrite;
}

/// Turns finished sums into `alpha * sum + beta * old`. `Math` is a policy of arithmetic.hpp.
/// `read(i)`, called in order, gives the old elements of C that belong to `sums[i]`. Each multiply
/// and add rounds on its own, so the bits do not depend on whether the CPU can fuse them.
template <class Math, int Count, class Read>
MATLOOM_INLINE void apply(typename Math::V (&sums)[Count], const Scaling& scaling, Read read) {
  if (!scaling.unit_alpha) {
    MATLOOM_UNROLL
    for (auto& sum : sums) sum = Math::scale(sum, scaling.alpha);
  }
  if (scaling.update == Scaling::Update::add) {
    MATLOOM_UNROLL
    for (int i = 0; i < Count; ++i) sums[i] += read(i);
  } else if (scaling.update == Scaling::Update::scale_and_add) {
    MATLOOM_UNROLL
    for (int i = 0; i < Count; ++i) sums[i] += Math::scale(read(i), scaling.beta);
  }
}

}  // namespace
}  // namespace matloom::cpu
