#include "cpu/sparse_rows.hpp"

#include <algorithm>
#include <cstring>
#include <limits>
#include <numeric>

#include "core/fail.hpp"
#include "cpu/convert.hpp"

namespace matloom::cpu {
namespace {

using enum SparseOperand::Format;

template <class I>
void check_indices(const char* axis, const I* indices, Index count, Index base, Index extent) {
  if (count == 0) return;
  I least = indices[0];
  I most = indices[0];
  for (Index entry = 0; entry < count; ++entry) {
    least = std::min(least, indices[entry]);
    most = std::max(most, indices[entry]);
  }
  if (least >= base && most < extent + base) return;
  const I* bad =
      std::find_if(indices, indices + count, [&](I x) { return x < base || x >= extent + base; });
  refuse("sparse entry ", bad - indices, " has ", axis, " index ", *bad, ", outside [", base, ", ",
         extent + base, ")");
}

template <class I>
void check_starts(const I* starts, const SparseOperand& s) {
  if (starts[0] != s.base) refuse("sparse row pointer entry 0 is ", starts[0], ", not ", s.base);
  if (const I* fall = std::is_sorted_until(starts, starts + s.rows + 1); fall <= starts + s.rows) {
    refuse("sparse row pointer falls at entry ", fall - starts, ", from ", fall[-1], " to ", *fall);
  }
  if (starts[s.rows] != s.entries + s.base) {
    refuse("sparse row pointer entry ", s.rows, " is ", starts[s.rows], " but the matrix has ",
           s.entries, " entries");
  }
}

/// Calls `visit(entry, row, col)` in stored order, with the zero-based indices of op(S).
template <class I, class Visitor>
void for_each_entry(const SparseOperand& s, Visitor visit) {
  const auto* rows = static_cast<const I*>(s.row_data);
  const auto* cols = static_cast<const I*>(s.col_indices);
  Index row = 0;
  for (Index entry = 0; entry < s.entries; ++entry) {
    if (s.format == coo) row = rows[entry] - s.base;
    while (s.format == csr && rows[row + 1] - s.base <= entry) ++row;
    const Index col = cols[entry] - s.base;
    s.transpose ? visit(entry, col, row) : visit(entry, row, col);
  }
}

/// A stable counting sort by row, with indices of type `J`. Entries already in order stay put.
template <class I, class J>
void sort_by_row(CompressedRows& out, const SparseOperand& s, Index value_bytes) {
  const Index rows = s.transpose ? s.cols : s.rows;
  out.own_starts = allocate_memory((rows + 2) * Index{sizeof(J)});
  // Shifted by one, so that using `next` as the cursors turns `starts` into the row starts.
  auto* starts = reinterpret_cast<J*>(out.own_starts.get());
  J* next = starts + 1;
  std::fill_n(starts, rows + 2, 0);
  starts[0] = s.base;
  bool sorted = true;
  Index previous = 0;
  for_each_entry<I>(s, [&](Index, Index row, Index) {
    ++next[row + 1];
    sorted &= row >= previous;
    previous = row;
  });
  std::partial_sum(starts, starts + rows + 2, starts);
  out.wide = sizeof(J) == 8;
  if (sorted && s.format == coo && std::is_same_v<I, J>) {
    out.starts = next;
    out.cols = s.transpose ? s.row_data : s.col_indices;
    return;
  }

  out.own_cols = allocate_memory(s.entries * Index{sizeof(J)});
  out.own_values = allocate_memory(s.entries * value_bytes);
  auto* cols = reinterpret_cast<J*>(out.own_cols.get());
  for_each_entry<I>(s, [&](Index entry, Index row, Index col) {
    const Index at = next[row]++ - s.base;
    cols[at] = static_cast<J>(col + s.base);
    for (Index byte = 0; byte < value_bytes; byte += 4) {
      std::memcpy(out.own_values.get() + at * value_bytes + byte,
                  out.values + entry * value_bytes + byte, 4);
    }
  });
  out.starts = starts;
  out.cols = cols;
  out.values = out.own_values.get();
}

bool has_compressed_rows(const SparseOperand& s) { return s.format == csr && !s.transpose; }

template <class I>
void compress(CompressedRows& out, const SparseOperand& s, Index value_bytes) {
  const auto* rows = static_cast<const I*>(s.row_data);
  s.format == csr ? check_starts(rows, s) : check_indices("row", rows, s.entries, s.base, s.rows);
  check_indices("column", static_cast<const I*>(s.col_indices), s.entries, s.base, s.cols);
  if (has_compressed_rows(s)) return;
  const bool fits = std::max(s.entries, s.rows) < std::numeric_limits<I>::max();
  fits ? sort_by_row<I, I>(out, s, value_bytes) : sort_by_row<I, std::int64_t>(out, s, value_bytes);
}

}  // namespace

CompressedRows compress_rows(const Isa& isa, const SparseProblem& problem, DType value_type) {
  const SparseOperand& s = problem.matrix;
  CompressedRows out;
  out.starts = s.row_data;
  out.cols = s.col_indices;
  out.values = static_cast<const std::byte*>(s.values);
  out.base = s.base;
  out.wide = s.index_dtype == DType::i64;
  if (s.entries > 0 && !reads_as(problem.dense.a, value_type)) {
    out.converted_values = allocate_memory(s.entries * size_of(value_type));
    Converter(isa, s.dtype, problem.dense.a.cast, value_type)(
        out.values, 1, out.converted_values.get(), 1, s.entries);
    out.values = out.converted_values.get();
  }
  (out.wide ? compress<std::int64_t> : compress<std::int32_t>)(out, s, size_of(value_type));
  return out;
}

Index compress_rows_bytes(const SparseProblem& problem, DType value_type) {
  const SparseOperand& s = problem.matrix;
  const Index values = allocation_size(s.entries * size_of(value_type));
  const Index index_bytes = size_of(s.index_dtype);
  const Index sorting = allocation_size((problem.dense.m + 2) * index_bytes) +
                        allocation_size(s.entries * index_bytes) + values;
  return (reads_as(problem.dense.a, value_type) ? 0 : values) +
         (has_compressed_rows(s) ? 0 : sorting);
}

}  // namespace matloom::cpu
