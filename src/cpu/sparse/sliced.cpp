#include "cpu/sparse/sliced.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <limits>
#include <numeric>
#include <span>

#include "cpu/shares.hpp"

namespace matloom::cpu {
namespace {

constexpr Index largest_group = RowSource::largest_group;

/// Larger windows give slices with more equal rows. But threads cannot share a window, so a wide
/// product, for which equal rows matter less, gets a layout with at least `fine_windows`.
constexpr Index window_entries = 2048;
constexpr Index fine_windows = 256;

/// A row of a window.
struct Member {
  std::uint16_t length;
  std::uint8_t row;
};

/// A counting sort. It is stable, so rows of equal length stay in order.
void sort_longest_first(std::span<const Member> from, Member* to,
                        std::vector<std::uint16_t>& next) {
  Index longest = 0;
  for (const Member& x : from) longest = std::max<Index>(longest, x.length);
  next.assign(longest + 2, 0);
  for (const Member& x : from) ++next[longest - x.length + 1];
  std::partial_sum(next.begin(), next.end(), next.begin());
  for (const Member& x : from) to[next[longest - x.length]++] = x;
}

template <int Bytes>
using Word = std::array<std::byte, Bytes>;

template <class Column>
bool is_diagonal(const Slice& slice, const Column* cols) {
  const Index size = slice.lengths[0] * slice_rows;
  bool diagonal = slice.lengths[0] == slice.lengths[slice_rows - 1];
  for (int r = 1; r < slice_rows; ++r) diagonal &= slice.rows[r] == slice.rows[0] + r;
  for (Index at = 0; diagonal && at < size; at += slice_rows) {
    for (int r = 1; r < slice_rows; ++r) diagonal &= cols[at + r] == Index{cols[at]} + r;
  }
  return diagonal;
}

/// The longest runs that all the slice's rows consist of, or 1. B has `extent` rows.
template <class Column>
int run_length(const Slice& slice, const Column* cols, Index extent) {
  const auto has_runs_of = [&](int run) {
    for (int r = 0; r < slice_rows; ++r) {
      for (int step = 0; step < slice.lengths[r]; step += run) {
        const Column* first = cols + step * slice_rows + r;
        if (Index{*first} + longest_run > extent) return false;
        for (int i = 1; i < std::min(run, slice.lengths[r] - step); ++i) {
          if (first[i * slice_rows] != Index{*first} + i) return false;
        }
      }
    }
    return true;
  };
  // Shorter rows do not repay the final addition across steps.
  constexpr int shortest_row = 16;
  int run = slice.lengths[0] < shortest_row ? 1 : longest_run;
  while (run > 1 && !has_runs_of(run)) --run;
  return run;
}

}  // namespace

SlicedPattern::Key SlicedPattern::key_for(const SparseProblem& problem, const SparsePlan& plan) {
  const SparseOperand& s = problem.matrix;
  const Problem& p = problem.dense;
  return {
      .transpose = s.transpose,
      .cast = p.a.cast,
      .type = plan.value_type,
      .piece_length = piece_length(s.entries, p),
      .fine = p.n * size_of(plan.type) >= cache_line && s.entries < window_entries * fine_windows,
      .runs = plan.format->reads_runs && plan.value_type == plan.type && p.n == 1 &&
              !plan.in_order && p.b.row != 0};
}

bool SlicedPattern::can_hold(const SparseProblem& problem) {
  const Index items = problem.dense.m + most_pieces(problem.matrix.entries, invariant_piece);
  return items >> window_bits == 0 && problem.dense.k <= std::numeric_limits<std::int32_t>::max();
}

/// Pieces get longer as the matrix grows, which limits their number.
Index SlicedPattern::piece_length(Index entries, const Problem& problem) {
  constexpr Index cap = Index{1} << 15;
  return std::clamp(problem.batch_invariant ? 0 : entries / cap, invariant_piece, longest_chain);
}

SlicedPattern::SlicedPattern(const SparseOperand& matrix, const Key& key, const Machine& machine)
    : key_(key),
      rows_(compress_rows(matrix, machine)),
      narrow_((matrix.transpose ? matrix.rows : matrix.cols) <= 0x10000) {
  for (Index row = 0; row < rows_.rows; ++row) {
    if (entries_of(row).length > key.piece_length) long_rows_.add(rows_, row, key.piece_length);
  }
  long_rows_.finish(rows_, key.type, *machine.isa);

  const Index items = rows_.rows + std::ssize(long_rows_.pieces());
  slices_.reserve(items / slice_rows + items / largest_group + 2);
  windows_.push_back({0, 0, 0});
  plan_windows(0, rows_.rows);
  plan_windows(rows_.rows, items);

  const Index places = windows_.back().place;
  cols_ = allocate_array(places + fetch_distance, narrow_ ? 2 : 4);
  const auto slice_columns = [&]<class Column>(Column* to) {
    with_index_type(rows_.wide, [&]<class I>(I) {
      const auto read = [from = static_cast<const I*>(rows_.cols), base = rows_.base](Index entry) {
        return static_cast<Column>(from[entry] - base);
      };
      interleave(to, read, machine);
    });
    std::fill_n(to + places, fetch_distance, 0);
    find_patterns(to, matrix.transpose ? matrix.rows : matrix.cols);
  };
  narrow_ ? slice_columns(reinterpret_cast<std::uint16_t*>(cols_.get()))
          : slice_columns(reinterpret_cast<std::uint32_t*>(cols_.get()));
  rows_.cols = nullptr;
  rows_.own_cols.reset();
}

Piece SlicedPattern::entries_of(Index item) const {
  if (item >= rows_.rows) return long_rows_.pieces()[item - rows_.rows];
  return {rows_.start(item), rows_.start(item + 1) - rows_.start(item)};
}

void SlicedPattern::plan_windows(Index first, Index last) {
  std::vector<std::uint16_t> counts;
  const Index enough =
      key_.fine ? std::min(window_entries, rows_.entries / fine_windows + 1) : window_entries;
  for (Index item = first; item < last;) {
    std::array<Member, largest_group> members;
    Index size = 0, kept = 0, entries = 0;
    const Index most = std::min(last - item, largest_group);
    for (; size < most && (entries < enough || kept % slice_rows != 0); ++size) {
      const Index length = entries_of(item + size).length;
      if (length > key_.piece_length) continue;
      members[kept++] = {static_cast<std::uint16_t>(length), static_cast<std::uint8_t>(size)};
      entries += length;
    }

    Index place = windows_.back().place;
    std::array<Member, largest_group> sorted;
    sort_longest_first(std::span(members).first(kept), sorted.data(), counts);
    for (Index i = 0; i < kept; i += slice_rows) {
      Slice slice{};
      slice.window = static_cast<std::uint32_t>(item);
      for (int r = 0; r < slice_rows; ++r) {
        slice.lengths[r] = i + r < kept ? sorted[i + r].length : 0;
        slice.rows[r] = sorted[std::min(i + r, kept - 1)].row;
      }
      slices_.push_back(slice);
      place += slice.lengths[0] * slice_rows;
    }
    item += size;
    windows_.push_back({item, std::ssize(slices_), place});
  }
}

/// Marks the slices that are diagonal or consist of runs. A run needs only its first column index,
/// so the others are removed from `cols`.
template <class Column>
void SlicedPattern::find_patterns(Column* cols, Index extent) {
  const Column* from = cols;
  Column* to = cols;
  for (Index w = 1, i = 0; w < std::ssize(windows_); ++w) {
    for (; i < windows_[w].slice; ++i) {
      Slice& slice = slices_[i];
      slice.diagonal = is_diagonal(slice, from);
      const int run = key_.runs && !slice.diagonal ? run_length(slice, from, extent) : 1;
      slice.run = run - 1;
      const Index size = slice.lengths[0] * slice_rows;
      for (Index at = 0; at < size; at += Index{run} * slice_rows, to += slice_rows) {
        std::memmove(to, from + at, slice_rows * sizeof(Column));
      }
      from += size;
    }
    windows_[w].col_place = to - cols;
  }
}

/// Fills `to` with `read(entry)` in the order of the slices, and with zeros beyond a row's end.
template <class Item, class Read>
void SlicedPattern::interleave(Item* to, Read read, const Machine& machine) const {
  const auto cycles = static_cast<double>(2 * windows_.back().place);
  for_each_share(std::ssize(windows_) - 1, cycles, machine, [&](Index first, Index last) {
    Item* at = to + windows_[first].place;
    for (Index w = first; w < last; ++w) {
      for (Index i = windows_[w].slice; i < windows_[w + 1].slice; ++i) {
        const Slice slice = slices_[i];
        Index starts[slice_rows];
        for (int r = 0; r < slice_rows; ++r) {
          starts[r] = entries_of(windows_[w].item + slice.rows[r]).first;
        }
        Index step = 0;
        for (; step < slice.lengths[slice_rows - 1]; ++step) {
          for (const Index start : starts) *at++ = read(start + step);
        }
        for (; step < slice.lengths[0]; ++step) {
          for (int r = 0; r < slice_rows; ++r) {
            *at++ = step < slice.lengths[r] ? read(starts[r] + step) : Item{};
          }
        }
      }
    }
  });
}

const SlicedPattern::Window& SlicedPattern::window_at(Index item) const {
  return *std::prev(std::ranges::upper_bound(windows_, item, {}, &Window::item));
}

SlicedRows::SlicedRows(std::shared_ptr<const SlicedPattern> pattern, const SparseOperand& matrix,
                       const Machine& machine)
    : pattern_(std::move(pattern)) {
  constexpr Index spare_values = Index{longest_run} * slice_rows;
  const Index places = pattern_->windows_.back().place, size = size_of(pattern_->key_.type);
  values_ = allocate_array(places + spare_values, size);
  std::fill_n(values_.get() + places * size, spare_values * size, std::byte{});
  take_values(matrix, machine);
}

void SlicedRows::take_values(const SparseOperand& matrix, const Machine& machine) {
  const SlicedPattern& x = *pattern_;
  const RowValues values = row_values(matrix, x.rows_, x.key_.cast, x.key_.type, machine);
  const auto slice_values = [&]<class Value>(Value) {
    const auto* from = reinterpret_cast<const Value*>(values.data);
    x.interleave(
        reinterpret_cast<Value*>(values_.get()), [=](Index i) { return from[i]; }, machine);
  };
  const Index size = size_of(x.key_.type);
  size == 4   ? slice_values(Word<4>{})
  : size == 8 ? slice_values(Word<8>{})
              : slice_values(Word<16>{});
}

Index SlicedRows::bytes() const {
  const SlicedPattern& x = *pattern_;
  const Index indices =
      (x.rows_.order ? x.rows_.entries : 0) + (x.rows_.own_starts ? x.rows_.rows : 0);
  const auto tables = x.slices_.capacity() * sizeof(Slice) +
                      x.windows_.capacity() * sizeof x.windows_[0] +
                      x.long_rows_.pieces().capacity() * 3 * sizeof(Piece);  // with slots and ones
  return x.windows_.back().place * ((x.narrow_ ? 2 : 4) + size_of(x.key_.type)) +
         indices * (x.rows_.wide ? 8 : 4) + static_cast<Index>(tables);
}

Index SlicedRows::share_start(Index share, Index shares) const {
  const SlicedPattern& x = *pattern_;
  // A row counts as two entries, since its row of C is written even if it has none.
  const auto work_before = [&](Index w) {
    return x.windows_[w].place + 2 * x.windows_[w].slice * slice_rows;
  };
  const Index count = std::ssize(x.windows_) - 1;
  const Index goal = cpu::share_start(work_before(count), share, shares);
  const auto before = [&](Index w) { return work_before(w) + work_before(w + 1) < 2 * goal; };
  return x.windows_[first_not(0, count, before)].item;
}

Index SlicedRows::stop_before(Index item) const {
  const SlicedPattern& x = *pattern_;
  return x.window_at(item).item;
}

void SlicedRows::multiply(Index first, Index last, const SparseFormat& format,
                          const DenseStrip& strip, std::byte* /*scratch*/) const {
  const SlicedPattern& x = *pattern_;
  const auto& window = x.window_at(first);
  const SliceRun run{x.slices_.data() + window.slice,
                     x.window_at(last).slice - window.slice,
                     first,
                     x.cols_.get() + window.col_place * (x.narrow_ ? 2 : 4),
                     values_.get() + window.place * size_of(x.key_.type),
                     x.has_runs()};
  for_each_width(format, strip, [&](const StripKernels& kernels, const DenseStrip& columns) {
    kernels.slices[x.narrow_ ? 0 : 1](run, columns);
  });
}

}  // namespace matloom::cpu
