// Whether strided views share memory.
//
// That is a bounded linear equation in integers, hard in general. The search is exact and quick for
// anything made by slicing and transposing; past a work limit it answers "may overlap".
#pragma once

#include "core/problem.hpp"

namespace matloom {

/// For a checked operand that is not empty.
bool may_overlap_itself(const Operand& operand);

struct Overlap {
  bool a = false;
  bool b = false;
  bool bias = false;
  [[nodiscard]] bool any() const { return a || b || bias; }
};

/// Which inputs may share a byte with C.
Overlap find_overlap(const Problem& problem);

/// Whether one of a sparse A's arrays, of `count` elements, may share a byte with C.
bool may_overlap_result(const Problem& problem, const void* array, DType type, Index count);

/// Scales and the ends of groups are not copied out of C's way.
void refuse_other_overlaps(const Problem& problem);

}  // namespace matloom
