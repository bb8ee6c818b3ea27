// Makes bundles from a matrix. Rows are sorted by their number of pieces, most first, so that each
// row's pieces are aligned and the longest rows start first; see runs.hpp. The host waits once, for
// the size of the layout, and one kernel then fills all of it.
#include <array>
#include <bit>
#include <utility>

#include "gpu/device/each.hpp"
#include "gpu/routes/bundles/layout.hpp"
#include "gpu/routes/bundles/runs.hpp"
#include "gpu/sparse/indices.hpp"
#include "gpu/sparse/report.hpp"

namespace matloom::gpu::MATLOOM_TARGET {
namespace layouts {
namespace {

constexpr int fill_threads = 256;
constexpr int fill_subgroups = fill_threads / subgroup_lanes;

/// Several arrays in one allocation.
class Arrays {
 public:
  template <class T>
  void add(T*& array, Index count, int bytes = sizeof(T)) {
    places_.emplace_back(
        reinterpret_cast<std::byte**>(const_cast<std::remove_const_t<T>**>(&array)), bytes_);
    bytes_ += round_up(count * bytes, alignment);
  }
  template <class Allocate>
  Buffer place(Allocate allocate) const {
    Buffer memory = allocate(static_cast<std::size_t>(bytes_));
    for (const auto& [array, offset] : places_) *array = memory.get() + offset;
    return memory;
  }

 private:
  static constexpr Index alignment = 256;
  std::vector<std::pair<std::byte**, Index>> places_;
  Index bytes_ = 0;
};

struct FindStarts {
  IndexArray rows;
  int entries;
  int* starts;

  MATLOOM_DEVICE void operator()(Index row) const {
    starts[row] = search(entries, [&](int entry) { return rows[entry] < row; });
  }
};

/// A block takes a window. If that is the only one, it also does the next kernel's work.
MATLOOM_KERNEL(sort_threads)
find_runs(const MATLOOM_IN_PLACE Given<RunArguments> args, const Operands /*operands*/,
          const Index first_block) {
  wait_for_earlier_kernel();
  admit_next_kernel();
  Window& window = shared_object<Window>();
  const int first = static_cast<int>(first_block + block_id()) << window_log;
  const int count = min(args.rows.count - first, +window_rows);
  sort_window(window, args, first, count);
  list_runs(window, args, first, count);
  if (args.runs.windows > 1) return;
  sync_block();
  add_runs(args);
}

MATLOOM_KERNEL(sort_threads)
add_windows(const MATLOOM_IN_PLACE Given<RunArguments> args, const Operands /*operands*/,
            const Index /*first_block*/) {
  wait_for_earlier_kernel();
  add_runs(args);
}

struct FillArguments {
  DividedRows rows;
  Runs runs;
  /// For each rank and one past the last: its first bundle, which starts a panel, and how many of
  /// those before it have rows.
  int first_bundle[ranks + 1];
  int used_before[ranks + 1];
  IndexArray cols;
  IndexArray order;  ///< where each entry's value is; null if at the entry's own place
  const void* values;
  int value_bytes;  ///< 0 if the values are left to a kernel that converts them

  BundleHead* heads;
  int* targets;
  Pack<int, quad>* to_cols;
  Pack<int, quad>* sources;
  std::byte* to_values;
  int* cut_row;
  int* first_stretch;
};

/// A team's part of a bundle: the entries `first`, `first + (1 << split)`, and so on, below `end`.
struct Piece {
  int target = nowhere;
  int first = 0;
  int end = 0;
  int first_step = 0;  ///< of the bundle
  int steps = 0;
};

/// `used` counts only the bundles that have rows. A cut row's first piece also lists that row, if
/// this thread `lists`.
MATLOOM_INLINE Piece find_piece(const FillArguments& args, int rank_number, int used, int team,
                                bool lists) {
  const Runs& runs = args.runs;
  const Rank rank = args.rows.rank(rank_number);
  int run = rank_number * grades * runs.windows;
  run += search(grades * runs.windows - 1,
                [&](int i) { return load_constant(&runs.before[run + i + 1].bundles) <= used; });
  const Needs before = load_constant(runs.before + run);
  const int count = load_constant(&runs.before[run + 1].rows) - before.rows;
  const SortedRow* const sorted = runs.sorted + load_constant(runs.firsts + run);

  // The bundle was counted with its group's first row, the leader.
  const int in_run = used - before.bundles;
  const auto ends_before = [&](int i) { return load_constant(&sorted[i + 1].bundles) <= in_run; };
  const int place = rank_number > 0 ? in_run >> rank.bundles_log << rank.units_log
                                    : search(count - 1, ends_before);
  const SortedRow leader = load_constant(sorted + place);
  const int group = (in_run - leader.bundles) >> rank.bundles_log;
  const int in_group = in_run & ((1 << rank.bundles_log) - 1);
  const int unit = (group << rank.units_log) + (team >> rank.split);
  const int in_unit = ((in_group << rank.teams_log) + team) & ((1 << rank.split) - 1);
  int longest = args.rows.length(leader.row);

  Piece piece;
  if (rank_number == 0) {
    const Index length = longest;
    const int start = args.rows.starts[leader.row], stretches = args.rows.stretches_in(longest);
    const int first = before.stretches + leader.stretches;
    if (unit < stretches) {
      piece = {first + unit, start + static_cast<int>(length * unit / stretches) + in_unit,
               start + static_cast<int>(length * (unit + 1) / stretches)};
    }
    if (lists && unit == 0 && in_unit == 0) {
      args.cut_row[before.rows + place] = leader.row;
      args.first_stretch[before.rows + place + 1] = first + stretches;
    }
    longest = (longest - 1) / stretches + 1;
  } else if (place + unit < count) {
    const int row = load_constant(&sorted[place + unit].row);
    piece = {row, args.rows.starts[row] + in_unit, args.rows.starts[row + 1]};
  }
  const int earlier = rank.steps(longest, in_group);
  piece.first_step =
      before.steps + leader.steps + group * rank.steps(longest, 1 << rank.bundles_log) + earlier;
  piece.steps = rank.steps(longest, in_group + 1) - earlier;
  return piece;
}

/// Writes quad `to`, whose first entry is `first`. `Bits` has the size of a value, or is void if
/// the values are left out. An absent entry loads the matrix's first, so that no load waits in a
/// branch.
template <class Bits>
MATLOOM_INLINE void fill_quad(const FillArguments& args, int first, int end, int split,
                              std::uint32_t to) {
  const auto is_present = [&](int j) { return first + (j << split) < end; };
  const auto entry = [&](int j) { return is_present(j) ? first + (j << split) : 0; };
  Pack<int, quad> cols, sources{{entry(0), entry(1), entry(2), entry(3)}};
  if (args.order.data != nullptr) {
#pragma unroll
    for (int& source : sources.at) source = args.order[source];
  }
#pragma unroll
  for (int j = 0; j < quad; ++j) cols.at[j] = args.cols[entry(j)];
  if constexpr (!std::is_void_v<Bits>) {
    Pack<Bits, quad> values{};
#pragma unroll
    for (int j = 0; j < quad; ++j) {
      const Bits* const from = static_cast<const Bits*>(args.values) + sources.at[j];
      if (is_present(j)) values.at[j] = load_constant(from);
    }
    reinterpret_cast<Pack<Bits, quad>*>(args.to_values)[to] = values;
  }
#pragma unroll
  for (int j = 0; j < quad; ++j) {
    if (!is_present(j)) cols.at[j] = sources.at[j] = nowhere;
  }
  args.to_cols[to] = cols;
  args.sources[to] = sources;
}

/// A sub-group fills a bundle, and each of its lanes one quad at a time.
MATLOOM_KERNEL(fill_threads)
fill_bundles(const MATLOOM_IN_PLACE Given<FillArguments> args, const Operands /*operands*/,
             const Index first_block) {
  wait_for_earlier_kernel();
  const int bundles = args.first_bundle[ranks], teams_log = args.rows.teams_log;
  const int bundle = static_cast<int>((first_block + block_id()) * fill_subgroups + subgroup_id());
  if (bundle >= bundles) return;
  int rank = 0;
  while (bundle >= args.first_bundle[rank + 1]) ++rank;
  const int split = args.rows.rank(rank).split;
  const int used = args.used_before[rank] + bundle - args.first_bundle[rank];
  const int team = lane_id() & ((1 << teams_log) - 1), first_quad = lane_id() >> teams_log;
  const Piece piece = used < args.used_before[rank + 1]
                          ? find_piece(args, rank, used, team, first_quad == 0)
                          : Piece{};
  const std::uint32_t rest = bundles + piece.first_step;
  if (lane_id() == 0) {
    args.heads[bundle] = {rest, static_cast<std::uint32_t>(piece.steps + 1),
                          static_cast<std::uint32_t>(split)};
    if (bundle == 0) args.first_stretch[0] = 0;
  }
  if (first_quad == 0) args.targets[(bundle << teams_log) + team] = piece.target;

#pragma unroll 1
  for (int number = first_quad; number <= piece.steps; number += subgroup_lanes >> teams_log) {
    const int first = piece.first + (number * quad << split);
    const std::uint32_t to = ((number == 0 ? bundle : rest + number - 1) << teams_log) + team;
    switch (args.value_bytes) {
      case 0: fill_quad<void>(args, first, piece.end, split, to); break;
      case 4: fill_quad<std::uint32_t>(args, first, piece.end, split, to); break;
      case 8: fill_quad<std::uint64_t>(args, first, piece.end, split, to); break;
      default: fill_quad<Chunk>(args, first, piece.end, split, to);
    }
  }
}

/// Threads in whole sub-groups for so many shares of work.
int threads_for(Index shares) {
  return static_cast<int>(std::min<Index>(round_up(shares, subgroup_lanes), sort_threads));
}

/// Returns what the ranks before each need, and waits for that.
std::array<Needs, ranks + 1> sort_rows(const DividedRows& rows, int longest_row, const Runs& runs,
                                       const Stream& stream) {
  Report<Needs> report(ranks + 1, stream);
  const RunArguments args{rows, RowKeys(rows, longest_row), runs, report.on_device()};
  const int threads = threads_for(ceil_div(rows.count, rows_per_thread));
  stream.platform.launch({entry_of<find_runs>(), runs.windows, threads}, &args, {}, stream, false);
  if (runs.windows > 1) {
    const Kernel add{entry_of<add_windows>(), 1, threads_for(runs_in_window * runs.windows + 1)};
    stream.platform.launch(add, &args, {}, stream, true);
  }
  std::array<Needs, ranks + 1> before{};
  std::ranges::copy(report.await(), before.begin());
  return before;
}

/// Writes where each row starts among sorted COO entries. Returns the longest, and waits for that.
Index find_starts(const SparseOperand& s, const IndexArray& rows, int* starts,
                  const Stream& stream) {
  for_each(s.rows + 1, stream, FindStarts{rows, static_cast<int>(s.entries), starts});
  SparseOperand only_rows;
  only_rows.format = SparseOperand::Format::csr;
  only_rows.index_dtype = DType::i32;
  only_rows.rows = s.rows;
  only_rows.row_data = starts;
  return survey_indices(only_rows, {}, stream).longest_row;
}

/// Allocates a layout for the sorted rows, and starts to fill it.
Layout fill_layout(FillArguments fill, const std::array<Needs, ranks + 1>& before,
                   const LayoutKey& key, DType values, const Stream& stream) {
  const RowDivision& division = fill.rows.division;
  for (int rank = 0; rank < ranks; ++rank) {
    const int used = before[rank + 1].bundles - before[rank].bundles;
    fill.used_before[rank + 1] = before[rank + 1].bundles;
    fill.first_bundle[rank + 1] =
        fill.first_bundle[rank] + static_cast<int>(round_up(used, division.subgroups));
  }
  const int bundles = fill.first_bundle[ranks], cut_rows = before[1].rows;
  const Index quads = (Index{bundles} + before[ranks].steps) * division.teams;
  const bool converts = values != key.sum || key.cast != key.sum;
  fill.value_bytes = converts ? 0 : size_of(key.sum);

  Arrays kept;
  kept.add(fill.heads, bundles);
  kept.add(fill.targets, Index{bundles} * division.teams);
  kept.add(fill.to_cols, quads);
  kept.add(fill.to_values, quads * quad, size_of(key.sum));
  kept.add(fill.cut_row, cut_rows);
  kept.add(fill.first_stretch, cut_rows + 1);
  kept.add(fill.sources, quads);
  Layout layout{};
  layout.key = key;
  layout.memory = kept.place(
      [&](std::size_t bytes) { return stream.platform.allocate_lasting(bytes, stream); });
  const Kernel kernel{entry_of<fill_bundles>(), ceil_div(bundles, fill_subgroups), fill_threads};
  stream.platform.launch(kernel, &fill, {}, stream, false);
  layout.bundles = {fill.heads,
                    fill.targets,
                    fill.to_cols->at,
                    fill.to_values,
                    division.subgroups,
                    bundles / division.subgroups,
                    fill.first_bundle[1] / division.subgroups,
                    before[ranks].stretches};
  layout.cut_rows = {cut_rows, fill.cut_row, fill.first_stretch};
  layout.values = {values, key.cast, key.sum, false, fill.sources, quads * quad};
  if (converts) {
    stream.platform.launch(kernel_for(layout.values), &layout.values,
                           {.a = fill.values, .c = fill.to_values}, stream, true);
  }
  return layout;
}

}  // namespace
}  // namespace layouts

Layout make_layout(const SparseOperand& matrix, Index longest_row, const LayoutKey& key,
                   const Stream& stream) {
  const SortedEntries sorted =
      comes_by_row(matrix) ? SortedEntries{matrix, nullptr, {}} : sort_by_row(matrix, stream);
  const SparseOperand& s = sorted.matrix;
  const bool wide = s.index_dtype == DType::i64,
             has_starts = s.format == SparseOperand::Format::csr;
  layouts::FillArguments fill{};
  fill.cols = {s.col_indices, wide, s.base};
  fill.order = {sorted.order, wide, 0};
  fill.values = s.values;

  layouts::Runs& runs = fill.runs;
  runs.windows = static_cast<int>(ceil_div(s.rows, layouts::window_rows));
  int* starts = nullptr;
  layouts::Arrays scratch;
  scratch.add(runs.sorted, s.rows);
  scratch.add(runs.firsts, Index{layouts::runs_in_window} * runs.windows);
  scratch.add(runs.before, Index{layouts::runs_in_window} * runs.windows + 1);
  scratch.add(starts, has_starts ? 0 : s.rows + 1);
  const Buffer memory = scratch.place([&](std::size_t bytes) { return stream.allocate(bytes); });

  layouts::IndexArray row_data{s.row_data, wide, s.base};
  if (!has_starts) {
    longest_row = layouts::find_starts(s, row_data, starts, stream);
    row_data = {starts, false, 0};
  }
  const RowDivision division = division_for(key, longest_row);
  fill.rows = {row_data, static_cast<int>(s.rows), division, log2_up(division.teams),
               log2_up(division.piece)};
  const auto before = layouts::sort_rows(fill.rows, static_cast<int>(longest_row), runs, stream);
  return layouts::fill_layout(fill, before, key, s.dtype, stream);
}

}  // namespace matloom::gpu::MATLOOM_TARGET
