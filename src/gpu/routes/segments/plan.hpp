// The product of a sparse matrix whose entries come by row, in place: a segmented reduction.
//
// A block takes an equal *share* of the entries, for one *slice*: a strip of one matrix of the
// batch. Each of its teams sums a *run* of neighbouring entries. The block stores every row that
// ends in its share but the first. That row's sum, the *head*, and the sum after the last row's
// end, the *tail*, are left to a second kernel, which joins them in order.
//
// A share *spans* the rows from that of its first entry up to that of the next share's. Its block
// also stores the empty ones among them, unless the span is long: then the second kernel does.
#pragma once

#include "gpu/sparse/strips.hpp"
#include "matloom/detail/host_device.hpp"

namespace matloom::gpu {

inline constexpr int max_segment_threads = 256;

/// The blocks of that size that a multiprocessor has registers for, by the `bytes` of one lane's
/// sums and whether they are f32.
MATLOOM_HOST_DEVICE constexpr int resident_blocks(bool single, int bytes, bool plain) {
  if (!plain) return 3;
  return single && bytes <= chunk_bytes ? 5 : 4;
}

/// The entries that a team takes at a time.
inline constexpr int segment_step = 4;

/// Where the order of a sum is kept, a row is cut only at multiples of this from its start.
inline constexpr int invariant_share = 256;

inline constexpr int join_threads = 128;

/// log2 of the most words that one sub-group of the second kernel joins.
inline constexpr int max_join_log = 2;

/// The heads and tails of one pass take no more than this, unless those of one slice do.
inline constexpr Index max_pass_bytes = Index{32} << 20;

/// Where a share starts. Past the last entry, the row is M.
struct alignas(16) ShareEdge {
  Index entry;
  Index row;
};

/// op(S), with its entries by row.
struct Entries {
  const void* rows;  ///< COO's row indices or CSR's row starts
  const void* cols;
  const void* values;
  Index count;
  Index m;
  int base;
  int index_bytes;
  bool csr;
  bool halves;  ///< whether the values have B's 16-bit format instead of the sum's type
  bool chunks;  ///< whether every share starts on a chunk of each array
};

struct SegmentPlan {
  int lanes_log;  ///< log2 of the lanes in a sub-group
  int team_log;   ///< log2 of the lanes in a team
  int threads;
  int steps;      ///< in a run
  int share;      ///< entries; with `snaps`, on average
  int long_span;  ///< the fewest rows in a long span
  /// Whether positions fit 32 bits and C is just alpha times the sums, in words like B's.
  bool plain;
  /// Whether a plain plan has teams of one lane with one element. The terms are then multiplied as
  /// the entries are loaded, when neighbouring lanes have neighbouring entries.
  bool terms;
  bool snaps;        ///< whether each edge moves up to the next place where its row may be cut
  Index shares;      ///< at least 1
  Index row_blocks;  ///< of the second kernel for each slice, to find the long spans
  Index strips;
  Index slices;
  Index pass;  ///< the slices that one launch takes

  [[nodiscard]] MATLOOM_HOST_DEVICE constexpr int teams() const { return threads >> team_log; }
  /// The most entries in a share.
  [[nodiscard]] constexpr int capacity() const { return teams() * steps * segment_step; }
  [[nodiscard]] MATLOOM_HOST_DEVICE constexpr int join_log() const {
    return team_log < max_join_log ? team_log : max_join_log;
  }
};

struct SegmentArguments {
  Entries entries;
  SegmentPlan plan;
  const ShareEdge* edges;  ///< for each share and one more; null if COO's row indices tell them
  void* partial_sums;      ///< for each slice of the pass and each share, a head and a tail
  Index first_slice;
  Index slices;  ///< in this pass
  Strips strips;
};

/// For the second kernel.
struct JoinArguments : SegmentArguments {};

/// For the kernel that fills `SegmentArguments::edges`.
struct EdgeArguments {
  Entries entries;
  SegmentPlan plan;
  ShareEdge* edges;
};

SegmentPlan plan_segments(const SparseProblem& problem, const Strips& strips, const Gpu& gpu,
                          const Force& force);

/// The shared memory that a block of the first kernel needs.
int shared_bytes(const SegmentPlan& plan, const Strips& strips);

/// The bytes of each part of the workspace, in this order. Each is whole chunks, or absent.
struct SegmentWorkspace {
  std::size_t partial_sums;
  std::size_t edges;
  std::size_t values;

  [[nodiscard]] std::size_t bytes() const { return partial_sums + edges + values; }
};

/// `by_row` says that the entries need no sorting. A sort's own memory is not counted.
SegmentWorkspace workspace_of(const SparseProblem& problem, const Strips& strips,
                              const SegmentPlan& plan, bool by_row);

}  // namespace matloom::gpu
