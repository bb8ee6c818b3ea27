// Lays out a block's share of an operand in shared memory, for the small kernel.
#pragma once

#include <array>

#include "cuda/arguments.hpp"

namespace matloom::cuda {

/// One axis of a box, as an operand sees it.
struct BoxAxis {
  int size;
  Index stride;
  bool cut;      ///< whether the last box may be shorter along it
  int side = 0;  ///< see `Level`
};

/// An operand's share of a box.
struct Share {
  std::array<BoxAxis, 3> axes;  ///< items, rows, columns
  int element_bytes;
  bool aligned;  ///< whether it starts on a chunk in every box
};

/// Places `share` at element `used` of shared memory, and advances `used` by whole chunks.
Staging stage(const Share& share, int threads, int& used);

}  // namespace matloom::cuda
