// The second kernel of routes/segments.hpp. It stores what the first leaves: the first row that ends
// in each share, and the empty rows of long spans.
#include "cuda/sparse/segments.cuh"

namespace matloom::cuda {
namespace {

constexpr int join_warps = join_threads / warp_lanes;

/// Each block looks at one row in `long_span`. If that lies in a long span, it stores the span's
/// empty rows up to the next block's. The first block to see a span also takes the rows before its own.
template <class Element, int Size, bool Plain>
__device__ __forceinline__ void clear_rows(const SegmentArguments& args, const Operands& operands,
                                           Index number) {
  const SegmentPlan& plan = args.plan;
  const Index row = take_digit(number, plan.row_blocks) * plan.long_span;
  const Index share =
      search_together(1, plan.shares, [&](Index at) { return first_row(args, at) > row; }) - 1;
  const RowSpan span = span_of(args, share);
  if (!span.is_long(plan)) return;
  const RowSpan rows{row - plan.long_span < span.first ? span.first : row,
                     min(row + plan.long_span, span.end)};
  const Slice slice(args, number);
  const LaneStore<Element, Size, Plain> store(
      args.strips, operands, slice.offset.c,
      slice.first_word + (threadIdx.x & ((1 << plan.team_log) - 1)));
  for_empty_rows(args, share, rows, [&](Index empty) { store.put(empty, {}); });
}

/// A warp adds a few words of a share's head to the tails of the same row. The order depends only
/// on how many there are.
template <class Element, int Size, bool Plain>
__device__ __forceinline__ void join_row(const SegmentArguments& args, const Operands& operands,
                                         Index warp) {
  using Sums = Word<SumOf<Element>, Size>;
  const SegmentPlan& plan = args.plan;
  const int words_log = plan.join_log();
  const int lane = threadIdx.x % warp_lanes;
  const int member = (static_cast<int>(warp) << words_log | (lane & ((1 << words_log) - 1))) &
                     ((1 << plan.team_log) - 1);
  Index share = warp >> (plan.team_log - words_log), number = 0;
  if (share >= plan.shares) {
    number = share;
    share = take_digit(number, plan.shares);
    if (number >= args.slices) return;
  }

  // Each share that starts in the row, but share 0, follows a tail of it.
  const Index earlier = lane < share ? first_row(args, share - lane) : -1;
  const Index row = first_row(args, share);
  if (first_row(args, share + 1) == row) return;
  Index tails = __popc(__ballot_sync(all_lanes, earlier == row));
  if (tails == warp_lanes) {
    tails = share + 1 -
            search_together(1, share, [&](Index at) { return first_row(args, at) == row; });
  }
  const Slice slice(args, number);
  const LaneStore<Element, Size, Plain> store(args.strips, operands, slice.offset.c,
                                              slice.first_word + member);
  const Sums* const head = head_of<Sums>(args, number, share) + member;
  const int stride = warp_lanes >> words_log;
  wait_for_earlier_kernel();

  const Sums last = *head;
  Sums sums{};
  constexpr int depth = 4;
#pragma unroll 1
  for (Index first = lane >> words_log; first < tails; first += depth * stride) {
    Sums loaded[depth] = {};
#pragma unroll
    for (int i = 0; i < depth; ++i) {
      const Index back = first + i * stride;
      if (back < tails) loaded[i] = *(head - ((2 * back + 1) << plan.team_log));
    }
#pragma unroll
    for (const Sums& tail : loaded) sums = sums + tail;
  }
#pragma unroll 1
  for (int distance = 1; distance < stride && distance < tails; distance *= 2) {
    sums = sums + shuffled(sums, [&](unsigned x) {
             return __shfl_xor_sync(all_lanes, x, distance << words_log);
           });
  }
  if (lane >> words_log == 0) store.put(row, sums + last);
}

/// The indices, the edges and the empty rows are free to use before the first kernel has ended.
template <class Element, int Size, bool Plain>
__global__ void __launch_bounds__(join_threads)
    join_shares(const __grid_constant__ JoinArguments args, const Operands operands,
                const Index first_block) {
  const Index block = first_block + blockIdx.x;
  const Index clearing = args.plan.row_blocks * args.slices;
  if (block < clearing) {
    clear_rows<Element, Size, Plain>(args, operands, block);
  } else {
    join_row<Element, Size, Plain>(args, operands,
                                   (block - clearing) * join_warps + threadIdx.x / warp_lanes);
  }
  // One block that waits is enough to keep this kernel from ending before the first.
  if (blockIdx.x == 0) wait_for_earlier_kernel();
}

}  // namespace

Kernel kernel_for(const JoinArguments& args) {
  const auto entry = []<class Element, int Size>(Word<Element, Size>, auto plain) {
    return join_shares<Element, Size, decltype(plain)::value>;
  };
  const SegmentPlan& plan = args.plan;
  const Index warps = plan.shares * args.slices << (plan.team_log - plan.join_log());
  return {with_variant(args, entry), args.plan.row_blocks * args.slices + ceil_div(warps, join_warps),
          join_threads};
}

}  // namespace matloom::cuda
