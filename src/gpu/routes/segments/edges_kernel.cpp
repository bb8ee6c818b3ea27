// Finds where each share of the segments route starts, where the indices do not tell that at once.
#include "gpu/routes/segments/shares.hpp"

namespace matloom::gpu::MATLOOM_TARGET {
namespace {

constexpr int edge_threads = 256;

/// A sub-group finds one edge.
MATLOOM_KERNEL(edge_threads)
find_edges(const Given<EdgeArguments> args, const Operands, const Index first_block) {
  const Entries& entries = args.entries;
  const Indices<Index> indices(entries);
  const Index share = ((first_block + block_id()) * edge_threads + thread_id()) / subgroup_lanes;
  wait_for_earlier_kernel();
  admit_next_kernel();
  if (share > args.plan.shares) return;
  const auto row_of = [&](Index entry) {
    if (!entries.csr || entry == entries.count) return indices.row(entry);
    return search_together<Index>(0, entries.m,
                                  [&](Index row) { return indices.start(row + 1) > entry; });
  };
  const auto start = [&](Index row) {
    if (entries.csr) return indices.start(row);
    return search_together<Index>(0, entries.count,
                                  [&](Index at) { return indices.row(at) >= row; });
  };
  Index entry = min(share * args.plan.share, entries.count);
  Index row = row_of(entry);
  if (args.plan.snaps && entry < entries.count) {
    const Index end = start(row + 1);
    entry = min(entry + ((start(row) - entry) & (invariant_share - 1)), end);
    if (entry == end) row = row_of(entry);
  }
  if (lane_id() == 0) args.edges[share] = {entry, row};
}

}  // namespace

Kernel kernel_for(const EdgeArguments& args) {
  return {entry_of<find_edges>(), ceil_div(args.plan.shares + 1, edge_threads / subgroup_lanes),
          edge_threads};
}

}  // namespace matloom::gpu::MATLOOM_TARGET
