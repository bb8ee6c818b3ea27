// Moves a box between an operand and a dense array in scratch, one slice of two axes at a time.
#pragma once

#include <vector>

#include "cpu/contraction/boxes.hpp"
#include "cpu/store.hpp"

namespace matloom::cpu {

/// The dense array of one operand's part of a box: a batch of row-major matrices. Strides count
/// elements.
struct Dense {
  Dense(const BoxAxes& box, Side side, Index element_bytes);

  Index row;
  Index item;
  Index bytes;
};

class Slices {
 public:
  /// Each `box` of the axes is the true extent. The bias is walked with C.
  Slices(const BoxAxes& box, Side side, const Dense& dense);

  /// `from` is the box's first element.
  void gather(const Isa& isa, const std::byte* from, DType type, std::byte* to) const;

  /// Applies the epilogue of `p`, whose C and bias start at the box.
  void store(const Isa& isa, const std::byte* sums, DType sum, Problem p) const;

 private:
  /// Calls `visit(offsets, rows, cols)` for each slice or band of one, whose columns lie along
  /// `inner_`. Meanwhile the next is prefetched from `operand`.
  template <class Visit>
  void for_each(const std::byte* operand, Index element_bytes, Visit visit) const;

  // In these, `sums` is the stride in the dense array, and `c` that in the operand.
  StoreAxis inner_{1, 1, 1, 0};    ///< the dense array's fastest axis
  StoreAxis second_{1, 0, 0, 0};   ///< the operand's fastest among the others
  std::vector<StoreAxis> others_;  ///< in the operand's order, the fastest first
};

}  // namespace matloom::cpu
