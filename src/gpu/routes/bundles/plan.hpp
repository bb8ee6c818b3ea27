// The product of a `SparseMatrix`. Each row is dealt out, entry by entry, to a power of two of
// *pieces* of bounded length. A team sums one piece, and the teams of a row, which share a block,
// then add their sums. The pieces of one sub-group, a *bundle*, have about the same length and are
// interleaved in *quads* of four entries. A block's bundles are a *panel*.
//
// A row too long for one block is first cut into *stretches*, which a second kernel adds.
#pragma once

#include <optional>

#include "gpu/sparse/strips.hpp"

namespace matloom::gpu {

inline constexpr int quad = 4;
/// The limit of `RowDivision::piece`.
inline constexpr int longest_piece = 512;

/// A lane with two words needs more registers than a larger block could have.
constexpr int max_bundle_threads(int words) { return words == 1 ? max_block_threads : 256; }

/// Whether a lane may take two words: chunks of floating-point elements that are summed as they
/// are.
constexpr bool has_double_words(const Strips& strips) {
  return strips.word > 1 && strips.format == strips.sum && kind_of(strips.sum) >= Kind::real;
}

/// How rows are divided.
struct RowDivision {
  int teams;      ///< in a sub-group
  int subgroups;  ///< in a block
  int piece;      ///< a row gets more pieces until they are this short
  int max_split;  ///< log2 of the most pieces in a row or stretch
  Index stretch;  ///< a longer row is cut

  bool operator==(const RowDivision&) const = default;
};

/// All that a layout depends on, apart from the matrix.
struct LayoutKey {
  bool transpose;
  DType sum;
  DType cast;
  RowDivision division;
  int most_subgroups;  ///< the most that a block may grow to

  bool operator==(const LayoutKey&) const = default;
};

/// The key's division, with larger blocks if they spare the longest row a second kernel.
RowDivision division_for(const LayoutKey& key, Index longest_row);

/// A long row has at most this many stretches, so that adding them takes little time.
inline constexpr int max_stretches = 2048;

struct alignas(8) BundleHead {
  std::uint32_t rest;  ///< where its quads after the first start, in steps of the sub-group's teams
  std::uint32_t quads : 28;  ///< in its longest piece; at least 1
  std::uint32_t split : 4;   ///< log2 of the pieces in each row; the same in the whole panel
};

/// A layout's arrays. The first quad of piece `p` is quad `p`, so that it is loaded along with the
/// head instead of after it.
struct Bundles {
  const BundleHead* heads;
  const int* targets;  ///< for each piece: its row of C, its stretch, or `nowhere`
  const int* cols;     ///< in quads; `nowhere` for an absent entry
  const void* values;  ///< in quads, of the sum's type
  int subgroups;       ///< in a panel
  int panels;
  int stretch_panels;  ///< these come first
  int stretches;
};

struct CutRows {
  int count;
  const int* rows;
  const int* first_stretch;  ///< for each cut row, and one past the last
};

struct BundlePlan {
  LayoutKey key;
  int team_log;  ///< log2 of the lanes in a team
  int words;     ///< for each lane: 1 or 2
  int strips;
  int row_bytes;  ///< from one row of B to the next
  int b_bytes;    ///< of B, to fetch into the L2 cache at once; or 0
  bool fetches;   ///< whether each bundle's entries are prefetched too
  /// Whether this is `C = A @ B` for one matrix, with plain rows of B's format in both B and C.
  bool plain;
};

/// All that the kernel of a plain product reads. It is short, since a small product waits for each
/// cache line of its arguments and code.
struct PlainBundleArguments {
  Bundles bundles;
  void* partial_sums;  ///< for each item and stretch, a row
  Index c_row;
  int team_log;
  int strips;
  int words;  ///< in a row
  int row_bytes;
  int b_bytes;
  bool fetches;
};

struct BundleArguments {
  PlainBundleArguments plain;  ///< comes first, so that it can be passed in place of the whole
  BundlePlan plan;
  Strips strips;
};

/// For the kernel that adds the stretches.
struct StretchArguments {
  CutRows cut;
  int stretches;
  const void* partial_sums;
  Index items;
  Strips strips;
};

/// Nothing for a matrix whose positions do not fit 32 bits.
std::optional<BundlePlan> plan_bundles(const SparseProblem& problem, const Strips& strips,
                                       const Gpu& gpu, const Force& force);

BundleArguments bundle_arguments(const BundlePlan& plan, const Strips& strips,
                                 const Bundles& bundles, void* partial_sums);

/// The memory for so many stretches' sums.
std::size_t partial_sums_bytes(const Strips& strips, Index stretches);

/// The workspace is an upper bound, since a plan does not see the rows.
PlanSummary summarize(const SparseProblem& problem, const Strips& strips, const BundlePlan& plan);

}  // namespace matloom::gpu
