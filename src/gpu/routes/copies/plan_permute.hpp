// A copy that reorders axes goes through shared memory in boxes. A box has a long run of the source
// and one of the target, so that both are accessed in whole sectors.
#pragma once

#include <optional>

#include "gpu/routes/route.hpp"

namespace matloom::gpu {

inline constexpr int permute_threads = 256;
inline constexpr int most_box_axes = 6;
inline constexpr int most_permute_axes = 8;

/// The accesses that each thread makes to a box.
MATLOOM_HOST_DEVICE constexpr int permute_turns(int word_bytes) {
  return word_bytes < chunk_bytes ? 8 : 4;
}

/// A box in the order of one side. Its strides count words.
struct BoxOrder {
  struct Axis {
    Divisor extent;  ///< in accesses
    int global;
    int shared;
  };
  int rank;
  Axis axes[most_box_axes];  ///< innermost first
};

struct PermuteArguments {
  /// The boxes along an axis. The last may overlap the one before it, so that all are whole.
  struct Axis {
    Divisor boxes;
    int step;
    int last;  ///< where the last starts
    Index from;
    Index to;
  };
  int word_bytes;
  int group;     ///< the words of an access, which are neighbours on its side
  int accesses;  ///< to a box
  int shared_bytes;
  int boxes;
  int block_boxes;
  BoxOrder reads;
  BoxOrder writes;
  int gather_stride;  ///< in shared memory, between the words of a write
  int rank;
  Axis axes[most_permute_axes];
};

/// Nothing if the copy is small, keeps its order, or is too large for these numbers.
std::optional<PermuteArguments> plan_permute(const Copy& given, const Gpu& gpu);

}  // namespace matloom::gpu
