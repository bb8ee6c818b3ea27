// Walks two strided blocks of up to three axes together. A *strand* is a sequence of elements at
// one stride, which is what a conversion takes in one call, so the fewer there are the better.
#pragma once

#include <algorithm>
#include <array>
#include <cstdlib>

#include "core/backend.hpp"

namespace matloom::cpu {

/// A strand shorter than this costs more to start than a strided one costs to walk.
inline constexpr Index short_strand = 16;

/// Outermost axis first.
using Block = std::array<Copy::Axis, 3>;

/// Calls `visit(from_offset, to_offset, axis)` for strands that cover the block. All is in
/// elements.
template <class Visit>
void for_each_strand(Block block, Visit visit) {
  auto& [outer, middle, inner] = block;
  const auto join = [](Copy::Axis& x, Copy::Axis& y) {
    if (y.extent == 1) std::swap(x, y);
    if (x.from != y.from * y.extent || x.to != y.to * y.extent) return;
    y.extent *= x.extent;
    x.extent = 1;
  };
  if (std::abs(middle.to) < std::abs(inner.to)) std::swap(middle, inner);
  join(middle, inner);
  join(outer, middle);
  join(middle, inner);
  for (Copy::Axis* axis : {&middle, &outer}) {
    if (inner.extent < short_strand && axis->extent > inner.extent) std::swap(*axis, inner);
  }
  for (Index i = 0; i < outer.extent; ++i) {
    for (Index j = 0; j < middle.extent; ++j) {
      visit(i * outer.from + j * middle.from, i * outer.to + j * middle.to, inner);
    }
  }
}

}  // namespace matloom::cpu
