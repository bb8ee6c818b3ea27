// The product of a `SparseMatrix`. Each row is dealt out, entry by entry, to a power of two of
// *pieces* of bounded length. A team sums one piece, and the teams of a row, which share a block,
// then add their sums. The pieces of one warp, a *bundle*, have about the same length and are
// interleaved in *quads* of four entries. A block's bundles are a *panel*.
//
// A row too long for one block is first cut into *stretches*, which a second kernel adds.
#pragma once

#include <optional>

#include "cuda/routes/strips.hpp"

namespace matloom::cuda {

inline constexpr int quad = 4;
inline constexpr int max_bundle_threads = 1024;

/// All that a layout depends on, apart from the matrix.
struct LayoutKey {
  bool transpose;
  DType sum;
  DType cast;
  int teams;      ///< in a warp
  int warps;      ///< in a block
  int piece;      ///< a row gets more pieces until they are this short
  int max_split;  ///< log2 of the most pieces in a row or stretch
  Index stretch;  ///< a longer row is cut
  int window;     ///< log2 of the neighbouring rows that are sorted by length

  bool operator==(const LayoutKey&) const = default;
};

/// A long row has at most this many stretches, so that adding them takes little time.
inline constexpr int max_stretches = 2048;

struct alignas(8) BundleHead {
  std::uint32_t rest;  ///< where its quads after the first start, in steps of the warp's teams
  std::uint32_t quads : 28;  ///< in its longest piece; at least 1
  std::uint32_t split : 4;   ///< log2 of the pieces in each row; the same in the whole panel
};

/// A piece that is part of no row, and the column of an absent entry.
inline constexpr int nowhere = -1;

/// A layout's arrays. The first quad of piece `p` is quad `p`, so that it is loaded along with the
/// head instead of after it.
struct Bundles {
  int panels;
  int stretch_panels;  ///< these come first
  int stretches;
  int cut_rows;
  const BundleHead* heads;
  const int* targets;        ///< for each piece, its row of C, or the number of its stretch
  const int* cols;           ///< in quads
  const void* values;        ///< in quads, of the sum's type
  const int* cut_row;        ///< for each cut row
  const int* first_stretch;  ///< for each cut row, and one more
};

struct BundlePlan {
  LayoutKey key;
  int team_log;       ///< log2 of the lanes in a team
  int words;          ///< for each lane: 1 or 2
  int rounds;         ///< panels that a block takes in turn
  bool strips_first;  ///< whether neighbouring blocks differ in their strip, or in their panel
  bool streams;       ///< whether the entries should leave the L2 cache first
  Index b_bytes;      ///< of B, to fetch into the L2 cache at once; or 0
  int row_bytes;  ///< of B
  int variant;
  bool fetches;
  Index strips;
};

struct BundleArguments {
  Bundles bundles;
  BundlePlan plan;
  int groups;  ///< of panels, one for each block
  void* partial_sums;  ///< for each item and stretch, a row
  Strips strips;
};

/// For the kernel that adds the stretches.
struct StretchArguments {
  Bundles bundles;
  const void* partial_sums;
  Index items;
  Strips strips;
};

/// Nothing for a matrix whose positions do not fit 32 bits.
std::optional<BundlePlan> plan_bundles(const SparseProblem& problem, const Strips& strips,
                                       const Gpu& gpu, Force force);

/// The memory for so many stretches' sums.
std::size_t partial_sums_bytes(const Strips& strips, Index stretches);

/// The workspace is an upper bound, since a plan does not see the rows.
Route route_of(const SparseProblem& problem, const Strips& strips, const BundlePlan& plan);

}  // namespace matloom::cuda
