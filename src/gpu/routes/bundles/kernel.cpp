// Multiplies the layout of a `SparseMatrix`; plan.hpp describes it.
#include "gpu/device/entries.hpp"
#include "gpu/sparse/words.hpp"

namespace matloom::gpu::MATLOOM_TARGET {
namespace {

constexpr int stretch_threads = 128;

template <class T>
using Quad = Pack<T, quad>;

template <class T>
MATLOOM_INLINE Quad<T> load_quad(const void* quads, unsigned at) {
  const Quad<T>* const from = static_cast<const Quad<T>*>(quads) + at;
  Pack<Chunk, sizeof(T) / 4> chunks;
#pragma unroll
  for (int i = 0; i < sizeof(T) / 4; ++i) {
    const Chunk* const chunk = reinterpret_cast<const Chunk*>(from) + i;
    // A wider quad takes several loads from the same sectors of a cache line, so the L1 cache must
    // keep those between the loads.
    chunks.at[i] = sizeof(T) == 4 ? load_streamed(chunk) : load_constant(chunk);
  }
  return detail::bit_cast<Quad<T>>(chunks);
}

/// Brings the start of a bundle's later quads into the L2 cache, one cache line of column indices
/// for each lane.
template <class T>
MATLOOM_INLINE void fetch_quads(const Bundles& layout, unsigned first, unsigned end) {
  const unsigned at = first + lane_id() * (128 / sizeof(Quad<int>));
  if (at < end) {
    prefetch_to_l2(reinterpret_cast<const Quad<int>*>(layout.cols) + at);
    prefetch_to_l2(static_cast<const Quad<T>*>(layout.values) + at);
  }
}

/// The loads of B wait for those of the entries. Fetching all of a small B overlaps the two.
MATLOOM_INLINE void fetch_b(const void* b, unsigned bytes) {
  constexpr int step = 64;
  const unsigned threads = grid_size() * block_size();
#pragma unroll 1
  for (unsigned at = (block_id() * block_size() + thread_id()) * step; at < bytes;
       at += threads * step) {
    prefetch_to_l2(offset_by(b, at));
  }
}

/// Adds the sums of `1 << split` neighbouring teams in pairs, for the first of them. The order does
/// not depend on the width of a team.
template <class Sums>
MATLOOM_INLINE void add_teams(Sums& sums, int team_log, int split) {
  const unsigned lanes = 1U << team_log;
  const unsigned end = lanes << split;
  unsigned distance = lanes;
#pragma unroll 1
  for (; distance < min(end, unsigned{subgroup_lanes}); distance *= 2) {
    sums = sums + shuffled(sums, [&](unsigned x) { return shuffle_xor(x, distance); });
  }
  const auto place = [&](unsigned thread) -> Sums& {
    return reinterpret_cast<Sums*>(
        shared_memory())[thread / subgroup_lanes * lanes + thread % subgroup_lanes];
  };
#pragma unroll 1
  for (; distance < end; distance *= 2) {
    const unsigned at = thread_id() & (2 * distance - 1);
    if (at - distance < lanes) place(thread_id()) = sums;
    sync_block();
    if (at < lanes) sums = sums + place(thread_id() + distance);
  }
}

/// Calls `put(row, word, sums)` for each word of C that this block sums. The words in a row of B
/// are `b_step` elements apart.
template <class Element, int Size, int Words, class Orient, class Put>
MATLOOM_INLINE void sum_panel(const PlainBundleArguments& args, unsigned panel, unsigned strip,
                              Index item, const Element* b_matrix, Index b_step, Orient orient,
                              Put put) {
  using T = SumOf<Element>;
  using Sums = Pack<T, Size>;
  using Loaded = Pack<Element, Size>;
  const Bundles& layout = args.bundles;
  const unsigned teams = subgroup_lanes >> args.team_log;
  const unsigned words = args.words;
  const unsigned first_word =
      (strip * Words << args.team_log) + (thread_id() & ((1U << args.team_log) - 1));
  const auto word_of = [&](int i) { return first_word + (i << args.team_log); };
  // A lane past the end of the row reads its last word, and stores nothing.
  const Loaded* b[Words];
#pragma unroll
  for (int i = 0; i < Words; ++i) {
    b[i] = reinterpret_cast<const Loaded*>(b_matrix + min(word_of(i), words - 1) * b_step);
    keep(b[i]);
  }

  const unsigned bundle = panel * layout.subgroups + subgroup_id();
  const unsigned team = lane_id() >> args.team_log;
  const unsigned piece = bundle * teams + team;
  const BundleHead head = load_constant(layout.heads + bundle);
  Quad<int> cols = load_quad<int>(layout.cols, piece);
  Quad<T> values = load_quad<T>(layout.values, piece);
  const int target = load_constant(layout.targets + piece);
  unsigned next = head.rest * teams;
  const unsigned last = next + (head.quads - 1) * teams;
  if (args.fetches) fetch_quads<T>(layout, next + teams, last);
  next += team;

  Sums sums[Words] = {};
#pragma unroll 1
  for (;; next += teams) {
    Loaded loaded[quad][Words];
    bool present[quad];
#pragma unroll
    for (int j = 0; j < quad; ++j) {
      present[j] = cols.at[j] != nowhere;
#pragma unroll
      for (int i = 0; i < Words; ++i) {
        const Loaded* const from = indexed(b[i], cols.at[j], args.row_bytes);
        if (present[j]) loaded[j][i] = load_constant(from);
      }
    }
    const bool more = next < last;
    if (more) cols = load_quad<int>(layout.cols, next);
#pragma unroll
    for (int j = 0; j < quad; ++j) {
#pragma unroll
      for (int i = 0; i < Words; ++i) {
        if (present[j]) add_terms(sums[i], orient(values.at[j]), loaded[j][i]);
      }
    }
    if (!more) break;
    values = load_quad<T>(layout.values, next);
  }

#pragma unroll
  for (int i = 0; i < Words; ++i) {
    if (head.split != 0) {
      if (i > 0) sync_block();
      add_teams(sums[i], args.team_log, head.split);
    }
    const bool leads = (piece & ((1U << head.split) - 1)) == 0;
    if (!leads || target == nowhere || word_of(i) >= words) continue;
    if (panel >= layout.stretch_panels) {
      put(target, word_of(i), sums[i]);
    } else {
      const Index line = item * words + word_of(i);
      static_cast<Sums*>(args.partial_sums)[line * layout.stretches + target] = sums[i];
    }
  }
}

template <class Element, int Size, int Words>
MATLOOM_KERNEL(max_bundle_threads(Words), Words == 1 ? 1 : 3)
multiply_bundles(const MATLOOM_IN_PLACE Given<BundleArguments> args, const Operands operands,
                 const Index first_block) {
  using T = SumOf<Element>;
  const DeviceProblem& p = args.strips.problem;
  Index item = first_block + block_id();
  const Index strip = take_digit(item, args.plain.strips);
  const Index panel = take_digit(item, args.plain.bundles.panels);
  const WalkOffset offset = locate(p.batch, 0, item);
  wait_for_earlier_kernel();
  admit_next_kernel();
  sum_panel<Element, Size, Words>(
      args.plain, panel, strip, item, static_cast<const Element*>(operands.b) + offset.b,
      Size * p.b.col, [&](T value) { return oriented(value, p); },
      [&](int row, unsigned word, const Pack<T, Size>& sums) {
        const WordStore<Element, Size> store(args.strips, operands, offset.c);
        store.put(row, word, store.reads_inputs() ? sums : Pack<T, Size>{});
      });
}

/// For `C = A @ B` on plain rows. All of its blocks are in one launch.
template <class Element, int Size, int Words>
MATLOOM_KERNEL(max_bundle_threads(Words), Words == 1             ? 1
                                          : sizeof(Element) == 4 ? 4
                                                                 : 3)
multiply_plain_bundles(const Given<PlainBundleArguments> args, const Operands operands, Index) {
  using T = SumOf<Element>;
  const unsigned panel = args.strips == 1 ? block_id() : block_id() / args.strips;
  wait_for_earlier_kernel();
  admit_next_kernel();
  fetch_b(operands.b, args.b_bytes);
  sum_panel<Element, Size, Words>(
      args, panel, block_id() - panel * args.strips, 0, static_cast<const Element*>(operands.b),
      Size, [](T value) { return value; },
      [&](int row, unsigned word, const Pack<T, Size>& sums) {
        auto* const c = static_cast<Element*>(operands.c) + row * args.c_row + Index{word} * Size;
        *reinterpret_cast<Pack<Element, Size>*>(c) =
            finish_word(Store<T>::identity(), {row, Index{word} * Size}, sums, c);
      });
}

/// A sub-group adds one word of one cut row.
template <class Element, int Size>
MATLOOM_KERNEL(stretch_threads)
add_stretches(const MATLOOM_IN_PLACE Given<StretchArguments> args, const Operands operands,
              const Index first_block) {
  using Sums = Pack<SumOf<Element>, Size>;
  Index item = (first_block + block_id()) * (stretch_threads / subgroup_lanes) + subgroup_id();
  const Index word = take_digit(item, args.strips.words);
  const Index cut = take_digit(item, args.cut.count);
  if (item >= args.items) return wait_for_earlier_kernel();
  const int row = load_constant(args.cut.rows + cut);
  const int end = load_constant(args.cut.first_stretch + cut + 1);
  int at = load_constant(args.cut.first_stretch + cut) + lane_id();
  const auto* const parts = static_cast<const Sums*>(args.partial_sums) +
                            (item * args.strips.words + word) * args.stretches;
  const WordStore<Element, Size> store(args.strips, operands,
                                       locate(args.strips.problem.batch, 0, item).c);
  wait_for_earlier_kernel();

  Tally<Sums> tally;
  for (; at < end && store.reads_inputs(); at += subgroup_lanes) tally.add(parts[at]);
  Sums sums = tally.total();
#pragma unroll
  for (int distance = 1; distance < subgroup_lanes; distance *= 2) {
    sums = sums + shuffled(sums, [&](unsigned x) { return shuffle_xor(x, distance); });
  }
  if (lane_id() == 0) store.put(row, word, sums);
}

}  // namespace

Kernel kernel_for(const BundleArguments& args) {
  const BundlePlan& plan = args.plan;
  const Strips& strips = args.strips;
  const Index blocks =
      Index{args.plain.bundles.panels} * plan.strips * strips.problem.batch.count();
  const int subgroups = args.plain.bundles.subgroups;
  const int threads = subgroups * subgroup_lanes;
  const bool plain = plan.plain && blocks <= max_grid_threads / threads;
  const auto with_words = [&]<class Element, int Size, int Words>() {
    if constexpr (!std::is_integral_v<Element>) {
      if (plain) return entry_of<multiply_plain_bundles<Element, Size, Words>>();
    }
    return entry_of<multiply_bundles<Element, Size, Words>>();
  };
  const auto entry = [&]<class Element, int Size>(Pack<Element, Size>) {
    if constexpr (Size > 1 && sizeof(Element) > 2 && !std::is_integral_v<Element>) {
      if (plan.words == 2) return with_words.template operator()<Element, Size, 2>();
    }
    return with_words.template operator()<Element, Size, 1>();
  };
  return {with_word(strips, entry), blocks, threads,
          (subgroups << plan.team_log) * strips.word * size_of(strips.sum), plain};
}

Kernel kernel_for(const StretchArguments& args) {
  const auto entry = []<class Element, int Size>(Pack<Element, Size>) {
    return entry_of<add_stretches<Element, Size>>();
  };
  const Index subgroups = args.items * args.cut.count * args.strips.words;
  return {with_word(args.strips, entry), ceil_div(subgroups, stretch_threads / subgroup_lanes),
          stretch_threads};
}

}  // namespace matloom::gpu::MATLOOM_TARGET
