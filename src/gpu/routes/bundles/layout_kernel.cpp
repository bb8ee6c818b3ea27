// Makes bundles from a matrix. Rows are sorted by their number of pieces, most first, so that each
// row's pieces are an aligned run and the longest rows start first. Rows with as many pieces are
// sorted by length only among their neighbours, which tend to read the same rows of B.
#include <array>
#include <bit>
#include <utility>

#include "gpu/device/common.hpp"
#include "gpu/device/each.hpp"
#include "gpu/routes/bundles/layout.hpp"
#include "gpu/sparse/indices.hpp"
#include "gpu/sparse/sorting.hpp"

namespace matloom::gpu::MATLOOM_TARGET {
namespace {

/// A *rank* holds the rows with one number of pieces. The first holds the cut rows.
constexpr int ranks = 12;
constexpr int rank_bits = 4;
constexpr int length_bits = 8;
/// log2 of the neighbouring rows that are sorted by length.
constexpr int window_log = 12;
/// A *grade* holds pieces whose lengths differ by at most 4 times, or are all short. That bounds
/// the padding of a bundle, whatever its neighbours' lengths.
constexpr int grade_bits = 2;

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

/// Entries that come by row.
struct Source {
  SparseOperand matrix;
  const void* order;

  [[nodiscard]] MATLOOM_DEVICE int index(const void* array, int i) const {
    return static_cast<int>(matrix.index_dtype == DType::i64
                                ? static_cast<const std::int64_t*>(array)[i]
                                : static_cast<const int*>(array)[i]);
  }
  [[nodiscard]] MATLOOM_DEVICE int col(int entry) const {
    return index(matrix.col_indices, entry) - matrix.base;
  }
  [[nodiscard]] MATLOOM_DEVICE int stored_at(int entry) const {
    return order != nullptr ? index(order, entry) : entry;
  }
};

MATLOOM_HOST_DEVICE int split_of(const RowDivision& division, int rank) {
  return division.max_split + 1 - (rank > 0 ? rank : 1);
}

MATLOOM_DEVICE int stretches_in(const RowDivision& division, int length) {
  return static_cast<int>(
      min((length + division.stretch - 1) / division.stretch, Index{max_stretches}));
}

struct FindStarts {
  Source source;
  int* starts;

  MATLOOM_DEVICE void operator()(int row) const {
    const SparseOperand& s = source.matrix;
    const auto item = [&](int i) { return source.index(s.row_data, i) - s.base; };
    starts[row] = s.format == SparseOperand::Format::csr
                      ? item(row)
                      : search(static_cast<int>(s.entries), [&](int i) { return item(i) < row; });
  }
};

struct FindLongest {
  const int* starts;
  int* longest;

  MATLOOM_DEVICE void operator()(Index row) const {
    const int length = starts[row + 1] - starts[row];
    if (length > load_fresh(longest)) atomic_max(longest, length);
  }
};

/// The number of rows in each rank, followed by the number of stretches.
using Counts = std::array<int, ranks + 1>;

struct RankRows {
  RowDivision division;
  int window_bits;
  int window;
  const int* starts;
  Pairs<std::uint32_t> order;
  int* counts;

  MATLOOM_DEVICE void operator()(int row) const {
    const int length = starts[row + 1] - starts[row];
    int split = 0;
    while (split < division.max_split && length > division.piece << split) ++split;
    const int rank = length > division.stretch ? 0 : division.max_split + 1 - split;
    const unsigned quads = (length + (quad << split) - 1) / (quad << split);
    const unsigned grade = rank == 0 || quads > 32 ? 0 : quads > 8 ? 1 : 2;
    const unsigned place = (rank << grade_bits | grade) << window_bits | row >> window;
    constexpr unsigned longest = (1U << length_bits) - 1;
    order.keys[row] = place << length_bits | (longest - min(quads, longest));
    order.values[row] = row;
    atomic_count(counts, rank);
    if (rank == 0) atomic_add(counts + ranks, stretches_in(division, length));
  }
};

/// The entries `first`, `first + (1 << split)`, and so on, below `end`.
struct Piece {
  int target = nowhere;
  int first = 0;
  int end = 0;
  int split;

  [[nodiscard]] MATLOOM_DEVICE int quads() const {
    return max((end - first + (quad << split) - 1) / (quad << split), 1);
  }
};

/// Which entries each piece has.
struct Pieces {
  RowDivision division;
  const int* starts;
  const std::uint32_t* sorted_rows;
  const std::uint32_t* first_stretch;
  int first_piece[ranks + 1];
  int first_row[ranks + 1];  ///< among the sorted ones

  [[nodiscard]] MATLOOM_DEVICE Piece at(int number) const {
    int rank = 0;
    while (number >= first_piece[rank + 1]) ++rank;
    Piece piece;
    piece.split = split_of(division, rank);
    const int run = (number - first_piece[rank]) >> piece.split;
    const int cut_rows = first_row[1];
    const int place = rank > 0
                          ? first_row[rank] + run
                          : search(cut_rows, [&](int i) { return first_stretch[i + 1] <= run; });
    if (place >= first_row[rank + 1]) return piece;
    const int row = sorted_rows[place];
    piece.target = rank > 0 ? row : run;
    piece.first = starts[row];
    piece.end = starts[row + 1];
    if (rank == 0) {
      const Index length = piece.end - piece.first, part = run - first_stretch[place];
      const int parts = stretches_in(division, length);
      piece.end = piece.first + length * (part + 1) / parts;
      piece.first += length * part / parts;
    }
    piece.first += number & ((1 << piece.split) - 1);
    return piece;
  }
};

struct CountStretches {
  Pieces pieces;
  std::uint32_t* stretches;

  MATLOOM_DEVICE void operator()(int cut) const {
    const auto* start = pieces.starts + (cut < pieces.first_row[1] ? pieces.sorted_rows[cut] : 0);
    stretches[cut] = stretches_in(pieces.division, start[1] - start[0]);
  }
};

/// Counts each bundle's quads after its first.
struct CountSteps {
  Pieces pieces;
  std::uint32_t* steps;

  MATLOOM_DEVICE void operator()(int piece) const {
    const int quads = pieces.at(piece).quads();
    if (quads > 1)
      atomic_max(steps + piece / pieces.division.teams, static_cast<std::uint32_t>(quads - 1));
  }
};

struct FillPieces {
  Pieces pieces;
  Source source;
  const std::uint32_t* first_step;
  int bundles;
  BundleHead* heads;
  int* targets;
  Pack<int, quad>* cols;
  Pack<int, quad>* sources;
  int* cut_row;
  int* first_stretch;

  MATLOOM_DEVICE void operator()(int number) const {
    const int teams = pieces.division.teams, bundle = number / teams, team = number % teams;
    const Piece piece = pieces.at(number);
    const std::uint32_t rest = bundles + first_step[bundle];
    const std::uint32_t quads = 1 + first_step[bundle + 1] - first_step[bundle];
    if (team == 0) heads[bundle] = {rest, quads, static_cast<std::uint32_t>(piece.split)};
    targets[number] = piece.target;
    if (number < pieces.first_row[1]) {
      cut_row[number] = pieces.sorted_rows[number];
      first_stretch[number + 1] = pieces.first_stretch[number + 1];
    }
    if (number == 0) first_stretch[0] = 0;
    for (std::uint32_t step = 0; step < quads; ++step) {
      int col[quad], stored[quad];
#pragma unroll
      for (int j = 0; j < quad; ++j) {
        const Index entry = piece.first + ((Index{step} * quad + j) << piece.split);
        col[j] = entry < piece.end ? source.col(entry) : nowhere;
        stored[j] = entry < piece.end ? source.stored_at(entry) : nowhere;
      }
      const std::uint32_t at = step == 0 ? number : (rest + step - 1) * teams + team;
      cols[at] = {col[0], col[1], col[2], col[3]};
      sources[at] = {stored[0], stored[1], stored[2], stored[3]};
    }
  }
};

}  // namespace

Layout make_layout(const SparseOperand& matrix, const LayoutKey& key, const Stream& stream) {
  const auto scratch = [&](std::size_t bytes) { return stream.allocate(bytes); };
  const auto clear = [&](void* array, Index items) {
    stream.platform.fill(array, 0, items * sizeof(int), stream.handle);
  };
  const SortedEntries sorted =
      comes_by_row(matrix) ? SortedEntries{matrix, nullptr, {}} : sort_by_row(matrix, stream);
  const Source source{sorted.matrix, sorted.order};
  const int rows = static_cast<int>(source.matrix.rows);

  int *starts = nullptr, *counts = nullptr;
  Pairs<std::uint32_t> order{}, spare{};
  Arrays of_rows;
  of_rows.add(starts, rows + 1);
  of_rows.add(counts, ranks + 2);
  for (auto* array : {&order.keys, &order.values, &spare.keys, &spare.values})
    of_rows.add(*array, rows + 1);
  const Buffer row_memory = of_rows.place(scratch);
  int* const longest = counts + ranks + 1;
  clear(counts, ranks + 2);
  for_each(rows + 1, stream, FindStarts{source, starts});
  for_each(rows, stream, FindLongest{starts, longest});
  const RowDivision division = division_for(key, stream.download<int>(longest));
  const int row_bits = std::bit_width(static_cast<unsigned>(rows));
  constexpr int other_bits = rank_bits + grade_bits + length_bits;
  const int window_bits = std::clamp(row_bits - window_log, 0, 32 - other_bits);
  for_each(rows, stream,
           RankRows{division, window_bits, row_bits - window_bits, starts, order, counts});
  order = sort_pairs(order, spare, rows, 0, other_bits + window_bits, stream);
  const auto count = stream.download<Counts>(counts);

  // The keys are not needed any more.
  Pieces pieces{division, starts, order.values, order.keys, {}, {}};
  const int panel = division.teams * division.subgroups;
  for (int rank = 0; rank < ranks; ++rank) {
    const Index runs = count[rank > 0 ? rank : ranks];
    const Index in_rank = runs > 0 ? round_up(runs << split_of(division, rank), panel) : 0;
    pieces.first_piece[rank + 1] = pieces.first_piece[rank] + static_cast<int>(in_rank);
    pieces.first_row[rank + 1] = pieces.first_row[rank] + count[rank];
  }
  const int all = pieces.first_piece[ranks], bundles = all / division.teams, cut_rows = count[0];
  if (cut_rows > 0) {
    for_each(cut_rows + 1, stream, CountStretches{pieces, order.keys});
    exclusive_sum(order.keys, order.keys, cut_rows + 1, stream);
  }
  const Buffer step_memory = scratch((bundles + 1) * sizeof(int));
  auto* const steps = reinterpret_cast<std::uint32_t*>(step_memory.get());
  clear(steps, bundles + 1);
  for_each(all, stream, CountSteps{pieces, steps});
  exclusive_sum(steps, steps, bundles + 1, stream);
  const Index quads = all + Index{stream.download<std::uint32_t>(steps + bundles)} * division.teams;

  FillPieces fill{pieces, source, steps, bundles, {}, {}, {}, {}, {}, {}};
  std::byte* values = nullptr;

  Arrays kept;
  kept.add(fill.heads, bundles);
  kept.add(fill.targets, all);
  kept.add(fill.cols, quads);
  kept.add(values, quads * quad, size_of(key.sum));
  kept.add(fill.cut_row, cut_rows);
  kept.add(fill.first_stretch, cut_rows + 1);
  kept.add(fill.sources, quads);
  Layout layout{};
  layout.key = key;
  layout.memory = kept.place(
      [&](std::size_t bytes) { return stream.platform.allocate_lasting(bytes, stream); });
  for_each(all, stream, fill);
  layout.bundles = {fill.heads,
                    fill.targets,
                    fill.cols->at,
                    values,
                    division.subgroups,
                    all / panel,
                    pieces.first_piece[1] / panel,
                    count[ranks]};
  layout.cut_rows = {cut_rows, fill.cut_row, fill.first_stretch};
  layout.values = {matrix.dtype, key.cast, key.sum, false, fill.sources, quads * quad};
  return layout;
}

}  // namespace matloom::gpu::MATLOOM_TARGET
