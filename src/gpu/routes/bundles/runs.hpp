// Sorts a matrix's rows into *runs*, and counts what each needs of a layout. A run has the rows of
// one window, rank and grade, longest first, and starts a new bundle. Since no bundle has rows of
// two windows, a block can do all of this for a window by itself.
#pragma once

#include <bit>

#include "gpu/device/common.hpp"
#include "gpu/routes/bundles/plan.hpp"

namespace matloom::gpu::MATLOOM_TARGET::layouts {

/// A *window* holds neighbouring rows, which tend to read the same rows of B.
inline constexpr int window_log = 12;
inline constexpr int window_rows = 1 << window_log;
/// A *rank* holds the rows with one number of pieces, most first. The first holds the cut rows.
inline constexpr int ranks = 12;
/// A *grade* holds a rank's pieces whose lengths differ by at most 4 times, or are all short.
inline constexpr int grades = 3;
inline constexpr int runs_in_window = ranks * grades;
/// Longer pieces count as equally long. No bundle has such pieces of two rows.
inline constexpr int most_sorted_quads = 255;
static_assert(longest_piece / quad <= most_sorted_quads);

inline constexpr int sort_subgroups = std::min(32, max_block_threads / subgroup_lanes);
inline constexpr int sort_threads = sort_subgroups * subgroup_lanes;
inline constexpr int rows_per_thread = window_rows / sort_threads;

/// Indices of either type that fit 32 bits, read from 0. Only the lower half of a wide one is
/// loaded.
struct IndexArray {
  const void* data;
  bool wide;
  int base;

  MATLOOM_INLINE int operator[](unsigned i) const {
    return load_constant(static_cast<const int*>(data) + (i << int{wide})) - base;
  }
};

/// What some rows need of a layout. A *step* is a quad for each team of a bundle, after the first.
struct alignas(chunk_bytes) Needs {
  int rows;
  int bundles;
  int steps;
  int stretches;

  MATLOOM_INLINE Needs operator+(const Needs& x) const {
    return {rows + x.rows, bundles + x.bundles, steps + x.steps, stretches + x.stretches};
  }
  MATLOOM_INLINE Needs operator-(const Needs& x) const {
    return {rows - x.rows, bundles - x.bundles, steps - x.steps, stretches - x.stretches};
  }
};

/// A row, and what those before it in its run need.
struct alignas(chunk_bytes) SortedRow {
  int row;
  int bundles;
  int steps;
  int stretches;
};

/// How a rank's rows or stretches, its *units*, lie in bundles. A *group* is the fewest whole units
/// that fill whole bundles: one unit in several bundles, or several units in one.
struct Rank {
  int teams_log;
  int split;
  int units_log;    ///< in a group
  int bundles_log;  ///< in a group

  /// In the longest piece of a unit.
  [[nodiscard]] MATLOOM_HOST_DEVICE int quads(int length) const {
    return (length + (quad << split) - 1) >> split >> 2;
  }

  /// The steps in the first `bundles` of a group whose longest unit has this length. The unit's
  /// last entries may not reach its later bundles, which then have a step less.
  [[nodiscard]] MATLOOM_INLINE int steps(int length, int bundles) const {
    const int most = quads(length) - 1;
    if (most <= 0) return 0;
    const int reached = ((length - most * (quad << split) - 1) >> teams_log) + 1;
    return bundles * (most - 1) + min(bundles, reached);
  }
};

/// A matrix's rows, and how they are divided.
struct DividedRows {
  IndexArray starts;
  int count;
  RowDivision division;
  int teams_log;
  int piece_log;  ///< rounded up

  [[nodiscard]] MATLOOM_INLINE int length(int row) const { return starts[row + 1] - starts[row]; }

  /// `length_log` is `log2_up(length)`.
  [[nodiscard]] MATLOOM_HOST_DEVICE int rank_of(int length, int length_log) const {
    int split = length_log > piece_log ? length_log - piece_log : 0;
    if (length > division.piece << split) ++split;
    if (split > division.max_split) split = division.max_split;
    return length > static_cast<int>(division.stretch) ? 0 : division.max_split + 1 - split;
  }
  [[nodiscard]] MATLOOM_HOST_DEVICE Rank rank(int number) const {
    const int split = division.max_split + 1 - (number > 0 ? number : 1);
    const int excess = split - teams_log;
    return {teams_log, split, excess < 0 ? -excess : 0, excess > 0 ? excess : 0};
  }

  [[nodiscard]] MATLOOM_INLINE int stretches_in(int length) const {
    return min((length - 1) / static_cast<int>(division.stretch) + 1, max_stretches);
  }

  /// For the row at a place in its run. A group is counted with its first row, which is its
  /// longest. Each cut row has groups of its own.
  [[nodiscard]] MATLOOM_INLINE Needs needs(int row, int rank_number, int place) const {
    const Rank in = rank(rank_number);
    const int bundles = 1 << in.bundles_log;
    if (rank_number > 0) {
      if ((place & ((1 << in.units_log) - 1)) != 0) return {1, 0, 0, 0};
      return {1, bundles, in.steps(length(row), bundles), 0};
    }
    const int whole = length(row), stretches = stretches_in(whole);
    const int groups = ((stretches - 1) >> in.units_log) + 1;
    return {1, groups * bundles, groups * in.steps((whole - 1) / stretches + 1, bundles),
            stretches};
  }
};

/// What a window is sorted by: the rank, and then the length, in as few bits as the matrix allows.
/// An *item* of the sort is a key above the row's place in the window.
struct RowKeys {
  int first_rank;
  int most_quads;
  int length_bits;
  int bits;

  RowKeys(const DividedRows& rows, int longest_row)
      : first_rank(rows.rank_of(longest_row, log2_up(longest_row))) {
    const Rank first = rows.rank(first_rank);
    const int in_later_ranks = first.split > 0 ? rows.division.piece / quad : 0;
    most_quads = std::min(std::max(first.quads(longest_row), in_later_ranks), most_sorted_quads);
    length_bits = std::bit_width(static_cast<unsigned>(most_quads));
    bits = length_bits + std::bit_width(static_cast<unsigned>(rows.rank_of(0, 0) - first_rank));
  }

  [[nodiscard]] MATLOOM_INLINE unsigned item(const DividedRows& rows, int length, int place) const {
    const int rank = rows.rank_of(length, highest_bit(2U * max(length, 1) - 1));
    const int shorter = max(most_quads - rows.rank(rank).quads(length), 0);
    return ((rank - first_rank) << length_bits | shorter) << window_log | place;
  }

  /// Among those of its window.
  [[nodiscard]] MATLOOM_INLINE int run_of(unsigned item) const {
    const int key = static_cast<int>(item >> window_log), rank = first_rank + (key >> length_bits);
    const int quads = most_quads - (key & ((1 << length_bits) - 1));
    return rank * grades + (rank == 0 || quads > 32 ? 0 : quads > 8 ? 1 : 2);
  }
};

/// The runs are numbered by rank, then by grade and then by window, which is the layout's order.
struct Runs {
  int windows;
  SortedRow* sorted;  ///< window after window
  int* firsts;        ///< for each run, where its rows are in `sorted`
  /// For each run and one past the last, what the runs before it need. Until `add_runs`, it is what
  /// the run itself needs.
  Needs* before;
};

struct RunArguments {
  DividedRows rows;
  RowKeys keys;
  Runs runs;
  Needs* before_ranks;  ///< for the host: the same for each rank and one past the last
};

/// The sum of `own` over the block's earlier threads. A barrier must separate two calls.
template <class T>
MATLOOM_INLINE T sum_before(T own) {
  struct Totals {
    T of[sort_subgroups];
  };
  const auto with_earlier_lanes = [](T sum) {
#pragma unroll
    for (int distance = 1; distance < subgroup_lanes; distance *= 2) {
      const T earlier = shuffled(sum, [&](unsigned x) { return shuffle_up(x, distance); });
      if (static_cast<int>(lane_id()) >= distance) sum = sum + earlier;
    }
    return sum;
  };
  Totals& totals = shared_object<Totals>();
  const T sum = with_earlier_lanes(own);
  if (lane_id() == subgroup_lanes - 1) totals.of[subgroup_id()] = sum;
  const unsigned subgroups = block_size() / subgroup_lanes;
#pragma unroll 1
  for (unsigned first = 0; first + 1 < subgroups; first += subgroup_lanes) {
    sync_block();
    if (subgroup_id() != 0) continue;
    const unsigned at = first + lane_id();
    const T carried = first > 0 ? totals.of[first - 1] : T{};
    const T through = with_earlier_lanes(at < subgroups ? totals.of[at] : T{});
    if (at < subgroups) totals.of[at] = carried + through;
  }
  sync_block();
  return subgroup_id() > 0 ? totals.of[subgroup_id() - 1] + sum - own : sum - own;
}

/// A pass of the sort has a counter for each value of its digit and each sub-group's worth of
/// items. With digits of this size that makes two for each item.
inline constexpr int sort_digit_bits = subgroup_log + 1;
using Counters = Pack<std::uint16_t, 2 * rows_per_thread>;

/// A block's shared memory.
struct Window {
  Counters counters[sort_threads];
  unsigned items[window_rows];
  Needs before_run[runs_in_window + 1];
  int first_of_run[runs_in_window + 1];
};

/// A stable sort of the block's items by the `bits` from `shift` on, into `window.items`. A
/// thread's item `j` is the one at `j * block_size() + thread_id()`.
MATLOOM_INLINE void sort_by_digit(Window& window, const unsigned (&items)[rows_per_thread],
                                  int shift, int bits) {
  const unsigned subgroups = block_size() / subgroup_lanes;
  const auto counter = [&](int j) -> std::uint16_t& {
    const unsigned digit = items[j] >> shift & ((1U << bits) - 1);
    const unsigned at = (digit * rows_per_thread + j) * subgroups + subgroup_id();
    return window.counters[at / (2 * rows_per_thread)].at[at % (2 * rows_per_thread)];
  };
  window.counters[thread_id()] = {};
  sync_block();
  LaneMask alike[rows_per_thread];
#pragma unroll
  for (LaneMask& lanes : alike) lanes = ~LaneMask{0} >> (8 * sizeof(LaneMask) - subgroup_lanes);
#pragma unroll 1
  for (int bit = shift; bit < shift + bits; ++bit) {
#pragma unroll
    for (int j = 0; j < rows_per_thread; ++j) {
      const bool is_set = (items[j] >> bit & 1) != 0;
      const LaneMask set = ballot(is_set);
      alike[j] &= is_set ? set : ~set;
    }
  }
  const LaneMask earlier_lanes = (LaneMask{1} << lane_id()) - 1;
#pragma unroll
  for (int j = 0; j < rows_per_thread; ++j) {
    if ((alike[j] & earlier_lanes) == 0) counter(j) = count_bits(alike[j]);
  }
  sync_block();

  Counters counts = window.counters[thread_id()];
  int total = 0;
#pragma unroll
  for (const int count : counts.at) total += count;
  int place = sum_before(total);
#pragma unroll
  for (std::uint16_t& count : counts.at) {
    place += count;
    count = place - count;
  }
  window.counters[thread_id()] = counts;
  sync_block();
#pragma unroll
  for (int j = 0; j < rows_per_thread; ++j)
    window.items[counter(j) + count_bits(alike[j] & earlier_lanes)] = items[j];
  sync_block();
}

/// Sorts the `count` rows from `first` on into `window.items`.
MATLOOM_INLINE void sort_window(Window& window, const RunArguments& args, int first, int count) {
  const auto place = [](int j) { return static_cast<int>(j * block_size() + thread_id()); };
  unsigned items[rows_per_thread];
  int lengths[rows_per_thread];
#pragma unroll
  for (int j = 0; j < rows_per_thread; ++j)
    lengths[j] = args.rows.length(first + min(place(j), count - 1));
#pragma unroll
  for (int j = 0; j < rows_per_thread; ++j)
    items[j] = place(j) < count ? args.keys.item(args.rows, lengths[j], place(j)) : ~0U;
#pragma unroll 1
  for (int done = 0; done < args.keys.bits; done += sort_digit_bits) {
    sort_by_digit(window, items, window_log + done, min(args.keys.bits - done, +sort_digit_bits));
#pragma unroll
    for (int j = 0; j < rows_per_thread; ++j) items[j] = window.items[place(j)];
  }
}

/// Writes the runs of a sorted window.
MATLOOM_INLINE void list_runs(Window& window, const RunArguments& args, int first, int count) {
  const Runs& runs = args.runs;
  const auto number = [&](int run) { return run * runs.windows + (first >> window_log); };
  const auto run_at = [&](int place) {
    return place < count ? args.keys.run_of(window.items[place]) : runs_in_window;
  };
  const auto start_runs = [&](int first_run, int last_run, int place) {
#pragma unroll 1
    for (int run = first_run; run <= last_run; ++run) window.first_of_run[run] = place;
  };
  // From here on a thread has neighbouring rows.
  const int own = thread_id() * rows_per_thread;
  int row[rows_per_thread], run[rows_per_thread + 1] = {run_at(own)};
  if (own == 0) start_runs(0, run[0], 0);
#pragma unroll
  for (int j = 0; j < rows_per_thread; ++j) {
    row[j] = first + static_cast<int>(window.items[own + j] % window_rows);
    run[j + 1] = run_at(own + j + 1);
    start_runs(run[j] + 1, run[j + 1], own + j + 1);
  }
  sync_block();
#pragma unroll 1
  for (int i = thread_id(); i < runs_in_window; i += block_size()) {
    runs.firsts[number(i)] = first + window.first_of_run[i];
    if (window.first_of_run[i] == window.first_of_run[i + 1]) runs.before[number(i)] = {};
  }

  Needs before[rows_per_thread + 1] = {};  // among this thread's rows
#pragma unroll
  for (int j = 0; j < rows_per_thread; ++j) {
    before[j + 1] = before[j];
    if (own + j >= count) continue;
    const int place = own + j - window.first_of_run[run[j]];
    before[j + 1] = before[j] + args.rows.needs(row[j], run[j] / grades, place);
  }
  const Needs earlier = sum_before(before[rows_per_thread]);
  if (own == 0) window.before_run[run[0]] = {};
#pragma unroll
  for (int j = 1; j <= rows_per_thread; ++j) {
    if (run[j] != run[j - 1]) window.before_run[run[j]] = earlier + before[j];
  }
  sync_block();
#pragma unroll
  for (int j = 0; j < rows_per_thread; ++j) {
    if (own + j >= count) continue;
    const Needs start = earlier - window.before_run[run[j]], in_run = start + before[j];
    runs.sorted[first + own + j] = {row[j], in_run.bundles, in_run.steps, in_run.stretches};
    if (run[j + 1] != run[j]) runs.before[number(run[j])] = start + before[j + 1];
  }
}

/// Turns what each run needs into what those before it need. It is the work of one block.
MATLOOM_INLINE void add_runs(const RunArguments& args) {
  Needs* const needs = args.runs.before;
  const int count = runs_in_window * args.runs.windows, in_rank = grades * args.runs.windows;
  const int share = count / static_cast<int>(block_size()) + 1;
  const int first = thread_id() * share, end = min(first + share, count + 1);
  const auto at = [&](int run) { return run < count ? needs[run] : Needs{}; };
  Needs total{};
#pragma unroll 2
  for (int run = first; run < end; ++run) total = total + at(run);
  Needs before = sum_before(total);
#pragma unroll 1
  for (int run = first; run < end; ++run) {
    const Needs own = at(run);
    needs[run] = before;
    if (run % in_rank == 0) args.before_ranks[run / in_rank] = before;
    before = before + own;
  }
}

}  // namespace matloom::gpu::MATLOOM_TARGET::layouts
