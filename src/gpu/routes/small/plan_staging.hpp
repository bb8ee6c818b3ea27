// Lays out a block's share of an operand in shared memory, for the small kernel.
#pragma once

#include <array>

#include "gpu/routes/small/plan.hpp"

namespace matloom::gpu {

/// What shared memory serves in one cycle: a word from each of its 32 banks.
inline constexpr int bank_row_bytes = 128;

/// One axis of a box, as an operand sees it.
struct BoxAxis {
  int size;
  Index stride;
  bool cut = false;  ///< whether the last box may be shorter along it
  int readers = 1;   ///< how many neighbouring places along it a sub-group uses at once
  int side = 0;      ///< see `Level`
};

/// An operand's share of a box.
struct Share {
  std::array<BoxAxis, 3> axes;  ///< items, rows, columns
  int element_bytes;
  int reads;     ///< how often each element is used
  bool aligned;  ///< whether it starts on a chunk in every box
};

/// Places `share` at byte `used` of shared memory, and advances `used` by whole chunks.
Staging stage(const Share& share, int& used);

/// Neighbouring places along one axis that a sub-group reads at once, and the bytes between them.
struct Reach {
  int places;
  int stride;
};

/// The most different words that one such read has in one bank.
int bank_conflicts(std::array<Reach, 3> axes);

}  // namespace matloom::gpu
