// The kernels that some products of routes/segments.hpp need first.
#include "gpu/routes/segments/shares.hpp"
#include "gpu/sparse/values.hpp"

namespace matloom::cuda {
namespace {

constexpr int prepare_threads = 256;

__global__ void copy_values(const ValueArguments args, const Operands operands,
                            const Index first_block) {
  const Index entry = (first_block + blockIdx.x) * prepare_threads + threadIdx.x;
  wait_for_earlier_kernel();
  if (entry >= args.count) return;
  Index source = entry;
  if (args.order != nullptr) {
    source = args.wide ? static_cast<const Index*>(args.order)[entry]
                       : static_cast<const int*>(args.order)[entry];
  }
  store_value(args.from, args.cast, args.to, fetch(args.from, operands.a, source), operands.c,
              entry);
}

/// A warp finds one edge.
__global__ void find_edges(const EdgeArguments args, const Operands, const Index first_block) {
  const Entries& entries = args.entries;
  const Indices<Index> indices(entries);
  const Index share = ((first_block + blockIdx.x) * prepare_threads + threadIdx.x) / warp_lanes;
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
  if (threadIdx.x % warp_lanes == 0) args.edges[share] = {entry, row};
}

}  // namespace

Kernel kernel_for(const ValueArguments& args) {
  return {reinterpret_cast<const void*>(copy_values), ceil_div(args.count, prepare_threads),
          prepare_threads};
}

Kernel kernel_for(const EdgeArguments& args) {
  return {reinterpret_cast<const void*>(find_edges),
          ceil_div(args.plan.shares + 1, prepare_threads / warp_lanes), prepare_threads};
}

}  // namespace matloom::cuda
