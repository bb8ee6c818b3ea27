// Ways to make a contraction an ordinary batch of products. One run of its row axes becomes M, one
// of its column axes N, and the other axes the batch. An operand that is copied gets a layout in
// which those runs and the summed axes merge.
#pragma once

#include <optional>
#include <vector>

#include "core/backend.hpp"
#include "core/contraction.hpp"

namespace matloom {

struct Arrangement {
  bool copies_a = false;
  bool copies_b = false;
  bool copies_c = false;  ///< the product then goes to workspace, and from there to C
  /// Which run of axes, counted from the innermost. If it is negative, `problem_of` picks one.
  int rows = -1;
  int cols = -1;
};

/// An operand's way to or from workspace, whose address is yet to be set.
struct Staging {
  Copy copy;
  std::size_t bytes;
};

struct Arranged {
  Contraction contraction;  ///< with one summed axis, and the strides of the copies
  std::optional<Staging> a, b, c;
};

/// Copies only the inputs whose summed axes do not merge.
Arrangement least_arrangement(const Contraction& x);

/// All that the strides and the epilogue allow, for a contraction that has terms.
std::vector<Arrangement> arrangements_of(const Contraction& given);

Arranged arrange(const Contraction& given, const Arrangement& how);

}  // namespace matloom
