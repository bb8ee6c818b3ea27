#include "cpu/sparse/rows.hpp"

#include <algorithm>
#include <atomic>
#include <limits>
#include <numeric>

#include "core/bad_indices.hpp"
#include "cpu/convert.hpp"
#include "cpu/shares.hpp"
#include "cpu/sparse/tables.hpp"

namespace matloom::cpu {
namespace {

using enum SparseOperand::Format;

bool is_wide(const SparseOperand& s) { return s.index_dtype == DType::i64; }

/// Whether `test(checks, first, count)` holds for any thread's range of the indices. Ranges overlap
/// by one index, so that every pair of neighbours lies within one.
template <class I, class Test>
bool any_run(const I* indices, Index count, const Machine& machine, Test test) {
  const IndexChecks& checks = machine.isa->vector->sparse->checks[sizeof(I) / 8];
  std::atomic<bool> found = false;
  const double cycles = static_cast<double>(count) * sizeof(I) / bytes_per_cycle;
  for_each_share(count, cycles, machine, [&](Index first, Index last) {
    if (test(checks, indices + first, std::min(last + 1, count) - first)) found = true;
  });
  return found;
}

template <class I>
bool falls(const I* indices, Index count, const Machine& machine) {
  return any_run(indices, count, machine, [](const IndexChecks& checks, const I* run, Index size) {
    return checks.any_fall(run, size);
  });
}

template <class I>
void check_range(const char* axis, const I* indices, const SparseOperand& s, Index extent,
                 const Machine& machine) {
  const Index end = s.base + extent;
  const auto outside = [&](const IndexChecks& checks, const I* run, Index size) {
    return checks.any_outside(run, size, s.base, end - 1);
  };
  if (!any_run(indices, s.entries, machine, outside)) return;
  const I* bad =
      std::find_if(indices, indices + s.entries, [&](I x) { return x < s.base || x >= end; });
  refuse_index(s, axis, extent, bad - indices, *bad);
}

template <class I>
void check_starts(const I* starts, const SparseOperand& s, const Machine& machine) {
  if (starts[0] != s.base) refuse_first_start(s, starts[0]);
  if (falls(starts, s.rows + 1, machine)) {
    const I* fall = std::is_sorted_until(starts, starts + s.rows + 1);
    refuse_fall(fall - starts, fall[-1], *fall);
  }
  if (starts[s.rows] != s.entries + s.base) refuse_last_start(s, starts[s.rows]);
}

/// For each entry, its row of op(S). A CSR matrix has these only when it is transposed.
template <class I>
const I* row_keys(const SparseOperand& s) {
  return static_cast<const I*>(s.transpose ? s.col_indices : s.row_data);
}

/// Sets `ends` for the rows from `row` to `last`, whose keys run from `entry` to `stop`. False if
/// the keys fall or name other rows. Rows count from `base`, as the keys do.
template <class I>
bool find_ends(I* ends, const I* keys, Index row, Index last, Index entry, Index stop, Index base,
               const IndexChecks& checks) {
  // The vector kernel stops at an empty row. The plain loop then takes this many entries before the
  // kernel is tried again.
  constexpr Index stretch = 256;
  const auto end_of = [=](Index key) { return ends + (key - base); };
  while (entry < stop) {
    const Index until = std::min(stop, entry + stretch), top = keys[until - 1];
    if (top < row || top >= last) return false;
    // Each entry overwrites its row's end, so no branch depends on where a row ends. Empty rows are
    // filled in afterwards.
    I latest = static_cast<I>(entry + base);
    std::fill(end_of(row), end_of(top + 1), 0);
#pragma GCC unroll 4
    for (Index previous = row; entry < until; ++entry) {
      const Index key = keys[entry];
      if (key < previous || key > top) return false;
      *end_of(key) = static_cast<I>(entry + 1 + base);
      previous = key;
    }
    for (; row < top; ++row) *end_of(row) = latest = std::max(latest, *end_of(row));
    if (checks.find_steps == nullptr) continue;
    // The kernel looks for rises by one, and beyond the index type's largest value such a rise
    // would be a wrap.
    const Index room = std::min<Index>(last - 1, std::numeric_limits<I>::max()) - row;
    entry += checks.find_steps(keys + entry - 1, stop - entry, entry + base, end_of(row), room);
    row = keys[entry - 1];
  }
  std::fill(end_of(row), end_of(last), static_cast<I>(stop + base));
  return true;
}

/// Row starts, or false if the keys fall or are out of range.
template <class I>
bool find_starts(I* starts, const I* keys, const CompressedRows& out, bool vouched,
                 const Machine& machine) {
  constexpr Index worth_a_search = 128;  // entries in a row, on average
  const Index base = out.base, entries = out.entries, rows = out.rows;
  if (entries > 0 && (rows == 0 || keys[0] < base || keys[entries - 1] >= rows + base))
    return false;
  const bool search = entries / worth_a_search > rows;
  if (search && !vouched && falls(keys, entries, machine)) return false;
  // If the keys are not sorted this search gives arbitrary places, but the threads' ranges still
  // cover all entries, so each key is checked.
  const auto start_of = [=](Index row) {
    if (row == 0 || row == rows) return row == 0 ? 0 : entries;
    return first_not(0, entries, [&](Index entry) { return keys[entry] < row + base; });
  };
  starts[0] = static_cast<I>(base);
  const IndexChecks& checks = machine.isa->vector->sparse->checks[sizeof(I) / 8];
  std::atomic<bool> sorted = true;
  const auto cycles = static_cast<double>(search ? rows * worth_a_search : entries + rows);
  for_each_share(rows, cycles, machine, [=, &sorted](Index first, Index last) {
    if (search) {
      for (Index row = first; row < last; ++row)
        starts[row + 1] = static_cast<I>(start_of(row + 1) + base);
    } else if (!find_ends(starts + 1, keys, first + base, last + base, start_of(first),
                          start_of(last), base, checks)) {
      sorted = false;
    }
  });
  return sorted;
}

/// A stable counting sort by row, into indices of type `J`.
template <class I, class J>
void sort_by_row(CompressedRows& out, const SparseOperand& s) {
  out.own_starts = allocate_array(out.rows + 2, sizeof(J));
  out.own_cols = allocate_array(s.entries, sizeof(J));
  out.order = allocate_array(s.entries, sizeof(J));
  // Shifted by one, so that using `next` as the cursors turns `starts` into the row starts.
  auto* starts = reinterpret_cast<J*>(out.own_starts.get());
  auto* cols = reinterpret_cast<J*>(out.own_cols.get());
  auto* order = reinterpret_cast<J*>(out.order.get());
  J* next = starts + 1;
  const I* keys = row_keys<I>(s);
  const Index base = s.base, entries = s.entries;
  std::fill_n(starts, out.rows + 2, 0);
  starts[0] = static_cast<J>(base);
  for (Index entry = 0; entry < entries; ++entry) {
    ++next[keys[entry] - base + 1];
    Watch::stay_alert(entry);
  }
  std::partial_sum(starts, starts + out.rows + 2, starts);

  const auto place = [&](Index entry, Index col) {
    const Index at = next[keys[entry] - base]++ - base;
    cols[at] = static_cast<J>(col);
    order[at] = static_cast<J>(entry);
    Watch::stay_alert(entry);
  };
  const auto* others = static_cast<const I*>(s.transpose ? s.row_data : s.col_indices);
  for (Index entry = 0, row = 0; entry < entries; ++row) {
    if (s.format == coo) {
      for (; entry < entries; ++entry) place(entry, others[entry]);
    } else {
      for (const Index end = others[row + 1] - base; entry < end; ++entry) place(entry, row + base);
    }
  }
  out.wide = sizeof(J) == 8;
  out.starts = starts;
  out.cols = cols;
}

bool is_compressed(const SparseOperand& s) { return s.format == csr && !s.transpose; }

/// Whether the matrix's own index type can also number its entries and rows.
bool indices_fit(const SparseOperand& s) {
  return is_wide(s) || std::max(s.entries, s.format == csr ? s.rows : 0) <
                           std::numeric_limits<std::int32_t>::max();
}

bool converts(const SparseOperand& s, DType cast, DType type) {
  return !reads_as({nullptr, 0, 0, s.dtype, cast, false}, type);
}

template <int Bytes, class I>
void reorder(std::byte* to, const std::byte* from, const I* order, Index first, Index last) {
  for (Index i = first; i < last; ++i)
    __builtin_memcpy(to + i * Bytes, from + Index{order[i]} * Bytes, Bytes);
}

}  // namespace

bool check_indices(const SparseOperand& s, const Machine& machine) {
  return with_index_type(is_wide(s), [&]<class I>(I) {
    const auto* rows = static_cast<const I*>(s.row_data);
    const bool sorted = s.format == csr || !falls(rows, s.entries, machine);
    if (s.format == csr) {
      check_starts(rows, s, machine);
    } else if (s.entries > 0 &&
               !(sorted && rows[0] >= s.base && rows[s.entries - 1] < s.base + s.rows)) {
      check_range("row", rows, s, s.rows, machine);
    }
    check_range("column", static_cast<const I*>(s.col_indices), s, s.cols, machine);
    return sorted;
  });
}

void refuse_indices(const SparseOperand& s, const Machine& machine) {
  check_indices(s, machine);
  refuse("the sparse matrix's indices changed during the product");
}

CompressedRows compress_rows(const SparseOperand& s, const Machine& machine, bool cols_later) {
  CompressedRows out;
  out.rows = s.transpose ? s.cols : s.rows;
  out.entries = s.entries;
  out.base = s.base;
  out.wide = is_wide(s);
  out.starts = s.row_data;
  out.cols = s.col_indices;
  const bool checked = s.trusted || s.prepared != nullptr;
  with_index_type(out.wide, [&]<class I>(I) {
    if (s.format == coo && indices_fit(s)) {
      out.own_starts = allocate_array(out.rows + 1, sizeof(I));
      auto* starts = reinterpret_cast<I*>(out.own_starts.get());
      if (find_starts(starts, row_keys<I>(s), out, s.trusted && !s.transpose, machine)) {
        out.starts = starts;
        if (s.transpose) out.cols = s.row_data;
        if (checked || cols_later) return;
        return check_range(s.transpose ? "row" : "column", static_cast<const I*>(out.cols), s,
                           s.transpose ? s.rows : s.cols, machine);
      }
      out.own_starts.reset();
    }
    if (is_compressed(s) && cols_later)
      return check_starts(static_cast<const I*>(s.row_data), s, machine);
    if (!checked) check_indices(s, machine);
    if (is_compressed(s)) return;
    indices_fit(s) ? sort_by_row<I, I>(out, s) : sort_by_row<I, std::int64_t>(out, s);
  });
  return out;
}

RowValues row_values(const SparseOperand& s, const CompressedRows& rows, DType cast, DType type,
                     const Machine& machine) {
  RowValues values{static_cast<const std::byte*>(s.values), {}};
  const Index size = size_of(type);
  const bool converting = converts(s, cast, type);
  if (!converting && !rows.order) return values;
  const std::byte* const from = values.data;
  const Index stored = size_of(s.dtype);
  values.own = allocate_array(s.entries, size);
  std::byte* const to = values.own.get();
  values.data = to;
  const Converter convert(*machine.isa, s.dtype, cast, type);
  with_index_type(rows.wide, [&]<class I>(I) {
    constexpr std::array moves{reorder<1, I>, reorder<2, I>, reorder<4, I>, reorder<8, I>,
                               reorder<16, I>};
    const auto move = moves[std::countr_zero(static_cast<unsigned>(stored))];
    const auto* const order = reinterpret_cast<const I*>(rows.order.get());
    for_each_share(s.entries, static_cast<double>(s.entries), machine,
                   [&](Index first, Index last) {
                     if (order == nullptr)
                       return convert(from + first * stored, 1, to + first * size, 1, last - first);
                     if (!converting) return move(to, from, order, first, last);
                     constexpr Index run = 256;
                     alignas(16) std::byte ordered[run * 16];
                     for (; first < last; first += run) {
                       const Index count = std::min(run, last - first);
                       move(ordered, from, order + first, 0, count);
                       convert(ordered, 1, to + first * size, 1, count);
                     }
                   });
  });
  return values;
}

Index compress_rows_bytes(const SparseOperand& s, DType type) {
  const Index index_bytes = indices_fit(s) ? size_of(s.index_dtype) : 8;
  const Index values = array_size(s.entries * size_of(type));
  const Index starts = array_size(((s.transpose ? s.cols : s.rows) + 2) * index_bytes);
  const bool in_order = is_compressed(s) || (s.trusted && !s.transpose && indices_fit(s));
  const Index sorting = 2 * array_size(s.entries * index_bytes) + values;
  return (is_compressed(s) ? 0 : starts) + (in_order ? 0 : sorting);
}

}  // namespace matloom::cpu
