#include "cpu/sparse/rows.hpp"

#include <algorithm>
#include <atomic>
#include <limits>
#include <numeric>

#include "core/bad_indices.hpp"
#include "cpu/convert.hpp"
#include "cpu/sparse/shares.hpp"
#include "cpu/sparse/tables.hpp"

namespace matloom::cpu {
namespace {

using enum SparseOperand::Format;

bool is_wide(const SparseOperand& s) { return s.index_dtype == DType::i64; }

/// Whether `test(checks, first, count)` holds for any run of the indices. Runs overlap by one.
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

/// Row starts for keys that do not fall. No branch depends on where a row ends.
template <class I>
void find_starts(I* starts, const I* keys, const CompressedRows& out, const Machine& machine) {
  constexpr Index worth_a_search = 128;  // entries in a row, on average
  const Index base = out.base;
  const auto start_of = [&](Index row) {
    return std::lower_bound(keys, keys + out.entries, row + base) - keys;
  };
  starts[0] = static_cast<I>(base);
  const bool search = out.entries / worth_a_search > out.rows;
  const Index cycles = search ? out.rows * worth_a_search : out.entries + out.rows;
  for_each_share(out.rows, static_cast<double>(cycles), machine, [=](Index first, Index last) {
    I* ends = starts + 1;
    if (search) {
      for (Index row = first; row < last; ++row)
        ends[row] = static_cast<I>(start_of(row + 1) + base);
      return;
    }
    Index entry = start_of(first);
    I latest = static_cast<I>(entry + base);
    std::fill(ends + first, ends + last, 0);
    const Index stop = start_of(last);
#pragma GCC unroll 4
    for (; entry < stop; ++entry) {
      ends[keys[entry] - base] = static_cast<I>(entry + 1 + base);
    }
    for (Index row = first; row < last; ++row) ends[row] = latest = std::max(latest, ends[row]);
  });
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
  for (Index entry = 0; entry < entries; ++entry) ++next[keys[entry] - base + 1];
  std::partial_sum(starts, starts + out.rows + 2, starts);

  const auto place = [&](Index entry, Index col) {
    const Index at = next[keys[entry] - base]++ - base;
    cols[at] = static_cast<J>(col);
    order[at] = static_cast<J>(entry);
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

CompressedRows compress_rows(const SparseOperand& s, const Machine& machine) {
  CompressedRows out;
  out.rows = s.transpose ? s.cols : s.rows;
  out.entries = s.entries;
  out.base = s.base;
  out.wide = is_wide(s);
  out.starts = s.row_data;
  out.cols = s.col_indices;
  if (is_compressed(s)) return out;
  with_index_type(out.wide, [&]<class I>(I) {
    if (!indices_fit(s)) return sort_by_row<I, std::int64_t>(out, s);
    const bool vouched = s.trusted && !s.transpose;
    if (s.format == csr || (!vouched && falls(row_keys<I>(s), s.entries, machine))) {
      return sort_by_row<I, I>(out, s);
    }
    out.own_starts = allocate_array(out.rows + 1, sizeof(I));
    find_starts(reinterpret_cast<I*>(out.own_starts.get()), row_keys<I>(s), out, machine);
    out.starts = out.own_starts.get();
    if (s.transpose) out.cols = s.row_data;
  });
  return out;
}

RowValues row_values(const SparseOperand& s, const CompressedRows& rows, DType cast, DType type,
                     const Machine& machine) {
  RowValues values{static_cast<const std::byte*>(s.values), {}};
  const Index size = size_of(type);
  const auto rewrite = [&](auto write) {
    Memory to = allocate_array(s.entries, size);
    for_each_share(s.entries, static_cast<double>(s.entries), machine,
                   [&](Index first, Index last) { write(to.get(), first, last); });
    values.data = to.get();
    values.own = std::move(to);
  };
  if (converts(s, cast, type)) {
    const Converter convert(*machine.isa, s.dtype, cast, type);
    rewrite([&](std::byte* to, Index first, Index last) {
      convert(values.data + first * size_of(s.dtype), 1, to + first * size, 1, last - first);
    });
  }
  if (!rows.order) return values;
  with_index_type(rows.wide, [&]<class I>(I) {
    const auto move = size == 4 ? reorder<4, I> : size == 8 ? reorder<8, I> : reorder<16, I>;
    rewrite([&](std::byte* to, Index first, Index last) {
      move(to, values.data, reinterpret_cast<const I*>(rows.order.get()), first, last);
    });
  });
  return values;
}

Index compress_rows_bytes(const SparseOperand& s, DType cast, DType type) {
  const Index index_bytes = indices_fit(s) ? size_of(s.index_dtype) : 8;
  const Index values = array_size(s.entries * size_of(type));
  const Index starts = array_size(((s.transpose ? s.cols : s.rows) + 2) * index_bytes);
  const bool in_order = is_compressed(s) || (s.trusted && !s.transpose && indices_fit(s));
  return (converts(s, cast, type) ? values : 0) + (is_compressed(s) ? 0 : starts) +
         (in_order ? 0 : 2 * array_size(s.entries * index_bytes) + values);
}

}  // namespace matloom::cpu
