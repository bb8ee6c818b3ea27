// The first kernel of the segments route, which sums the shares; see plan.hpp.
#include "gpu/routes/segments/stage.hpp"

namespace matloom::gpu::MATLOOM_TARGET {
namespace {

constexpr int max_subgroups = max_segment_threads / subgroup_lanes;

/// What the teams before one leave to it.
template <class Sums>
struct Inherited {
  Sums sums;   ///< since the last end of a row
  bool ended;  ///< whether there is such an end in the share
};

/// A segmented scan over the teams of the block. `tail` is a team's sum since its last end of a
/// row, or since the start of its run if it has not `ended` one. The result is complete only for a
/// team that has ended a row, and for the block's last team.
template <class Sums>
MATLOOM_INLINE Inherited<Sums> scan_tails(Sums tail, bool ended, int team_log,
                                          Sums* subgroup_tails) {
  auto& subgroup_ended = shared_object<bool[max_subgroups]>();
  const int lanes = 1 << team_log;
  const int lane = lane_id();
  const int member = lane & (lanes - 1);
  const LaneMask enders = ballot(ended);
  // The sum reaches back to the nearest team that ended a row, which may be this one.
  const LaneMask up_to_here = enders & ((LaneMask{2} << lane) - 1);
  const int reach = lane - (highest_bit(up_to_here | 1) & -lanes);
  const auto from_below = [](const Sums& sums, int distance) {
    return shuffled(sums, [&](unsigned x) { return shuffle_up(x, distance); });
  };
#pragma unroll
  for (int distance = 1; distance < subgroup_lanes; distance *= 2) {
    if (distance < lanes) continue;
    const Sums below = from_below(tail, distance);
    if (distance <= reach) tail = below + tail;
  }
  const bool wanted = ended || thread_id() >= block_size() - lanes;
  int subgroup = subgroup_id();
  if (lane >= subgroup_lanes - lanes) subgroup_tails[subgroup * lanes + member] = tail;
  if (lane == 0) subgroup_ended[subgroup] = enders != 0;
  Inherited<Sums> carry{from_below(tail, lanes),
                        (enders & ((LaneMask{1} << (lane - member)) - 1)) != 0};
  if (lane < lanes) carry.sums = {};
  sync_block();
#pragma unroll 1
  while (wanted && !carry.ended && --subgroup >= 0) {
    carry = {subgroup_tails[subgroup * lanes + member] + carry.sums, subgroup_ended[subgroup]};
  }
  return carry;
}

template <class Sum, int Size, bool Plain>
constexpr int wanted_blocks = std::min(resident_blocks(std::is_same_v<Sum, float>,
                                                       Size * sizeof(Sum), Plain),
                                       resident_threads_limit / max_segment_threads);

template <class Element, int Size, bool Plain, int Terms>
MATLOOM_KERNEL(max_segment_threads, wanted_blocks<SumOf<Element>, Size, Plain>)
sum_shares(const MATLOOM_IN_PLACE Given<SegmentArguments> args, const Operands operands,
           const Index first_block) {
  using T = SumOf<Element>;
  using I = Position<Plain>;
  using Sums = Pack<T, Size>;
  using Loaded = Pack<Element, Size>;

  const SegmentPlan& plan = args.plan;
  const DeviceProblem& p = args.strips.problem;
  const Shares<Plain> shares(args);

  // Neighbouring blocks have the same slice, so the caches hold one strip of B at a time.
  I share = static_cast<I>(first_block) + block_id(), number = 0;
  if (share >= static_cast<I>(plan.shares)) {
    number = share;
    share = take_low(number, plan.shares);
  }
  const int team_log = Terms ? 0 : plan.team_log;
  const int member = thread_id() & ((1 << team_log) - 1);
  const int team = thread_id() >> team_log;
  const int teams = plan.threads >> team_log;
  const Slice slice(args, number);
  const I word = slice.first_word + member;
  const bool present = Terms != 0 || word < static_cast<I>(args.strips.words);
  const Element* const b = static_cast<const Element*>(operands.b) + slice.offset.b +
                           Index{word * Size} * static_cast<I>(p.b.col);
  const auto row_bytes = static_cast<I>(p.b.row * sizeof(Element));
  wait_for_earlier_kernel();
  admit_next_kernel();

  auto* const shared_sums = reinterpret_cast<Sums*>(shared_memory());
  const StagedShare<Element, Plain, Terms> staged(args, share, shared_sums + plan.threads);
  const LaneStore<Element, Size, Plain> store(args.strips, operands, slice.offset.c, word);
  const bool gaps = staged.load(b, row_bytes);
  if (Plain && gaps) {
    // Where C is not read, storing every row twice costs less than finding the empty ones.
    if (const RowSpan<I> span = shares.span(share); present && !span.is_long(plan)) {
#pragma unroll 1
      for (I row = span.first + team; row < span.end; row += teams) store.put(row, {});
    }
    sync_block();
  }

  // The first row that a run ends waits for the sums of the runs before it.
  Sums sums{}, kept{};
  Sums& first_sums = Size == 1 ? kept : shared_sums[thread_id()];
  I first_row = row_goes_on;
  const int steps = static_cast<unsigned>(staged.count + segment_step - 1) / segment_step;
  const int end = present ? min((team + 1) * plan.steps, steps) : 0;
#pragma unroll 1
  for (int step = team * plan.steps; step < end; ++step) {
    Loaded loaded[segment_step];
    if constexpr (Terms == 0) {
      const Step<I> cols = staged.cols[step];
#pragma unroll
      for (int j = 0; j < segment_step; ++j) {
        loaded[j] = load_constant(
            reinterpret_cast<const Loaded*>(offset_by(b, Index{cols.at[j]} * row_bytes)));
      }
    }
    const Step<T> values = staged.values[step];
    const Step<I> ends = staged.ends[step];
#pragma unroll
    for (int j = 0; j < segment_step; ++j) {
      // A plain plan need not skip the padding entries. Its edges do not snap, so only the last
      // share is padded, and that share's tail is not used.
      if constexpr (Terms != 0) {
        sums.at[0] = sums.at[0] + values.at[j];
      } else if (Plain || step * segment_step + j < staged.count) {
        add_terms(sums, values.at[j], loaded[j]);
      }
      const I row = ends.at[j];
      // Among many small teams some end a row at every entry, so a branch would save nothing.
      if (Size > 1 && row < 0) continue;
      if (first_row < 0) first_sums = sums;
      if ((row | first_row) >= 0) store.put(row, sums);
      first_row = first_row < 0 ? row : first_row;
      if (row >= 0) sums = {};
    }
  }

  const Inherited<Sums> carry =
      scan_tails(sums, first_row >= 0, team_log, static_cast<Sums*>(staged.rest()));
  Sums* const head = shares.template head<Sums>(number, share) + member;
  if (first_row < 0) {
    sums = carry.sums + sums;
  } else if (carry.ended) {
    store.put(first_row, carry.sums + first_sums);
  } else {
    *head = carry.sums + first_sums;
  }
  if (team == teams - 1) head[1 << team_log] = sums;

  if (Plain || !gaps) return;
  if (const RowSpan<I> span = shares.span(share); !span.is_long(plan)) {
    shares.for_empty_rows(share, span, [&](I row) {
      if (present) store.put(row, {});
    });
  }
}

}  // namespace

Kernel kernel_for(const SegmentArguments& args) {
  const auto entry = [&]<class Element, int Size>(Pack<Element, Size>, auto plain) {
    if constexpr (Size == 1 && decltype(plain)::value) {
      // Where the registers allow, two steps' loads are in flight at once.
      constexpr int deep =
          sizeof(SumOf<Element>) == sizeof(float) ? 2 * segment_step : segment_step;
      if (args.plan.terms) {
        return args.plan.steps % 2 == 0 ? entry_of<sum_shares<Element, Size, true, deep>>()
                                        : entry_of<sum_shares<Element, Size, true, segment_step>>();
      }
    }
    return entry_of<sum_shares<Element, Size, decltype(plain)::value, 0>>();
  };
  return {with_variant(args, entry), args.plan.shares * args.slices, args.plan.threads,
          shared_bytes(args.plan, args.strips)};
}

}  // namespace matloom::gpu::MATLOOM_TARGET
