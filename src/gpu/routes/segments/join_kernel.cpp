// The second kernel of the segments route; see plan.hpp. It stores what the first leaves: the first
// row that ends in each share, and the empty rows of long spans.
#include "gpu/routes/segments/shares.hpp"

namespace matloom::gpu::MATLOOM_TARGET {
namespace {

constexpr int join_subgroups = join_threads / subgroup_lanes;

/// Each block looks at one row in `long_span`. If that lies in a long span, it stores the span's
/// empty rows up to the next block's. The first block to see a span also takes the rows before its
/// own.
template <class Element, int Size, bool Plain, class I>
MATLOOM_INLINE void clear_rows(const SegmentArguments& args, const Operands& operands, I number) {
  const SegmentPlan& plan = args.plan;
  const Shares<Plain> shares(args);
  const I row = take_low(number, plan.row_blocks) * plan.long_span;
  const I share =
      search_together<I>(1, plan.shares, [&](I at) { return shares.first_row(at) > row; }) - 1;
  const RowSpan<I> span = shares.span(share);
  if (!span.is_long(plan)) return;
  const RowSpan<I> rows{row - plan.long_span < span.first ? span.first : row,
                        min(row + plan.long_span, span.end)};
  const Slice slice(args, number);
  const I word = slice.first_word + (thread_id() & ((1 << plan.team_log) - 1));
  const LaneStore<Element, Size, Plain> store(args.strips, operands, slice.offset.c, word);
  shares.for_empty_rows(share, rows, [&](I empty) {
    if (word < args.strips.words) store.put(empty, {});
  });
}

/// A sub-group adds a few words of a share's head to the tails of the same row. The order depends
/// only on how many there are.
template <class Element, int Size, bool Plain, class I>
MATLOOM_INLINE void join_row(const SegmentArguments& args, const Operands& operands, I subgroup) {
  using Sums = Pack<SumOf<Element>, Size>;
  const SegmentPlan& plan = args.plan;
  const Shares<Plain> shares(args);
  const int words_log = plan.join_log();
  const int lane = lane_id();
  const int member = (static_cast<int>(subgroup) << words_log | (lane & ((1 << words_log) - 1))) &
                     ((1 << plan.team_log) - 1);
  I share = subgroup >> (plan.team_log - words_log), number = 0;
  if (share >= static_cast<I>(plan.shares)) {
    number = share;
    share = take_low(number, plan.shares);
    if (number >= args.slices) return;
  }

  // Counts the row's tails. Each share that starts in the row, except share 0, has one just before
  // it.
  const I earlier = lane < share ? shares.first_row(share - lane) : -1;
  const I row = shares.first_row(share);
  if (shares.first_row(share + 1) == row) return;
  I tails = count_bits(ballot(earlier == row));
  if (tails == subgroup_lanes) {
    tails =
        share + 1 - search_together<I>(1, share, [&](I at) { return shares.first_row(at) == row; });
  }
  const Slice slice(args, number);
  const I word = slice.first_word + member;
  const bool present = word < static_cast<I>(args.strips.words);
  const LaneStore<Element, Size, Plain> store(args.strips, operands, slice.offset.c, word);
  const Sums* const head = shares.template head<Sums>(number, share) + member;
  const int stride = subgroup_lanes >> words_log;
  wait_for_earlier_kernel();

  const Sums last = present ? *head : Sums{};
  Tally<Sums> tally;
  constexpr int depth = 4;
#pragma unroll 1
  for (I first = lane >> words_log; first < tails; first += depth * stride) {
    Sums loaded[depth] = {};
#pragma unroll
    for (int i = 0; i < depth; ++i) {
      const I back = first + i * stride;
      if (back < tails) loaded[i] = *(head - ((2 * back + 1) << plan.team_log));
    }
#pragma unroll
    for (const Sums& tail : loaded) tally.add(tail);
  }
  Sums sums = tally.total();
#pragma unroll 1
  for (int distance = 1; distance < stride && distance < tails; distance *= 2) {
    sums = sums + shuffled(sums, [&](unsigned x) { return shuffle_xor(x, distance << words_log); });
  }
  if (present && lane >> words_log == 0) store.put(row, sums + last);
}

/// It may read the indices and the edges, and store empty rows, before the first kernel has ended,
/// because that kernel writes none of them.
template <class Element, int Size, bool Plain>
MATLOOM_KERNEL(join_threads)
join_shares(const MATLOOM_IN_PLACE Given<JoinArguments> args, const Operands operands,
            const Index first_block) {
  using I = Position<Plain>;
  const I block = static_cast<I>(first_block) + block_id();
  const I clearing = static_cast<I>(args.plan.row_blocks) * static_cast<I>(args.slices);
  if (block < clearing) {
    clear_rows<Element, Size, Plain>(args, operands, block);
  } else {
    join_row<Element, Size, Plain>(
        args, operands, (block - clearing) * join_subgroups + static_cast<int>(subgroup_id()));
  }
  // One block that waits is enough to keep this kernel from ending before the first.
  if (block_id() == 0) wait_for_earlier_kernel();
}

}  // namespace

Kernel kernel_for(const JoinArguments& args) {
  const auto entry = []<class Element, int Size>(Pack<Element, Size>, auto plain) {
    return entry_of<join_shares<Element, Size, decltype(plain)::value>>();
  };
  const SegmentPlan& plan = args.plan;
  const Index subgroups = plan.shares * args.slices << (plan.team_log - plan.join_log());
  return {with_variant(args, entry),
          args.plan.row_blocks * args.slices + ceil_div(subgroups, join_subgroups), join_threads};
}

}  // namespace matloom::gpu::MATLOOM_TARGET
