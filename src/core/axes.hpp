// Ordering and merging lists of axes, for a product's batch and for a contraction.
#pragma once

#include <algorithm>
#include <array>
#include <cstdlib>

#include "core/problem.hpp"

namespace matloom {

inline bool steps_over(Index outer, Index inner, Index extent) {
  Index span = 0;
  return !__builtin_mul_overflow(inner, extent, &span) && span == outer;
}

/// Puts the axes in the order of one operand's strides, the longest first.
inline void sort_axes(Batch& axes, Index BatchAxis::*stride) {
  std::ranges::sort(axes, std::greater{}, [&](const BatchAxis& x) { return std::abs(x.*stride); });
}

/// Joins neighbours that one axis can walk.
inline void merge_axes(Batch& axes) {
  for (int i = axes.size() - 1; i > 0; --i) {
    const BatchAxis outer = axes[i - 1];
    BatchAxis& inner = axes[i];
    const auto continues = [&](Index BatchAxis::*stride) {
      return steps_over(outer.*stride, inner.*stride, inner.extent);
    };
    if (std::ranges::all_of(std::array{&BatchAxis::a, &BatchAxis::b, &BatchAxis::c,
                                       &BatchAxis::bias, &BatchAxis::scale_a, &BatchAxis::scale_b},
                            continues)) {
      inner.extent *= outer.extent;
      axes.erase(i - 1);
    }
  }
}

}  // namespace matloom
