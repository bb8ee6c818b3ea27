// The dense side of a sparse product. A *team* of neighbouring lanes takes one entry at a time and
// reads a *strip* of that entry's row of B, each lane one *word*: a chunk, or a single element.
#pragma once

#include <algorithm>
#include <bit>

#include <optional>

#include "gpu/routes/copies/plan.hpp"

namespace matloom::gpu {

/// Both signs of an integer have the same bits in a sum of their own size.
inline bool is_format(DType type, DType format) {
  return type == format || (kind_of(type) == Kind::integer && kind_of(format) == Kind::integer &&
                            size_of(type) == size_of(format));
}

/// B and C as the sparse kernels see them.
struct Strips {
  DType sum;     ///< also the type of the matrix's values in the kernels
  DType format;  ///< of B: the sum's type, f16 or bf16
  int word;      ///< elements in a word; above 1 only if every word of B is an aligned chunk
  Index words;   ///< in a row
  bool plain_c;  ///< whether C's words are aligned runs of the format or the sum's type
  DeviceProblem problem;

  /// Elements in a row of partial sums.
  [[nodiscard]] constexpr Index pitch() const { return words * word; }
};

struct DenseSide {
  std::optional<RepackArguments> copy_b;  ///< if set, `strips` describes the copy
  Strips strips;
};

/// Marks a place that holds no entry.
inline constexpr int nowhere = -1;

/// For the kernel that copies a matrix's values into the order and the type that a route reads.
struct ValueArguments {
  DType from;
  DType cast;
  DType to;
  bool wide;          ///< whether `order` has 64 bits
  const void* order;  ///< for each place of the copy, where its value is, or `nowhere`; may be null
  Index count;
};

/// With `entries` zero, or a K of zero, B is not read.
DenseSide plan_strips(const Problem& problem, Index entries, const Gpu& gpu);

}  // namespace matloom::gpu
