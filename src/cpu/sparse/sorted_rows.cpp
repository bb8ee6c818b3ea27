#include "cpu/sparse/sorted_rows.hpp"

#include <algorithm>
#include <atomic>
#include <utility>

#include "cpu/convert.hpp"
#include "cpu/shares.hpp"

namespace matloom::cpu {
namespace {

/// Calls `body(first, last)` with the entries of each row.
template <class Body>
void for_each_row(const CompressedRows& x, double entry_cycles, const Machine& machine, Body body) {
  const auto row_at = [&](Index place) {
    return first_not(0, x.rows, [&](Index row) { return x.start(row) + row < place; });
  };
  const Index places = x.entries + x.rows;
  for_each_share(places, static_cast<double>(places) * entry_cycles, machine,
                 [&](Index first, Index last) {
                   const Index end = row_at(last);
                   for (Index row = row_at(first); row < end; ++row)
                     body(x.start(row), x.start(row + 1));
                 });
}

/// Whether the columns of any row fall. If not, it also finds out about duplicates.
template <class I>
bool survey(SortedRows& x, const Machine& machine) {
  const auto* const cols = static_cast<const I*>(x.cols);
  std::atomic<bool> falls = false, repeats = false;
  for_each_row(x, 1, machine, [&](Index first, Index last) {
    I least_rise = 1;
    for (Index i = first + 1; i < last; ++i)
      least_rise = std::min<I>(least_rise, cols[i] - cols[i - 1]);
    if (least_rise > 0) return;
    std::atomic<bool>& found = least_rise < 0 ? falls : repeats;
    if (!found) found = true;
  });
  x.has_duplicates = repeats;
  return falls;
}

template <class I>
void sort_columns(SortedRows& x, const Machine& machine) {
  const Memory room = allocate_array(x.entries, sizeof(std::pair<I, I>));
  auto* const pairs = reinterpret_cast<std::pair<I, I>*>(room.get());
  const auto* const from = static_cast<const I*>(x.cols);
  const bool has_order = x.order != nullptr;
  if (!has_order) x.order = allocate_array(x.entries, sizeof(I));
  if (!x.own_cols) x.own_cols = allocate_array(x.entries, sizeof(I));
  auto* const order = reinterpret_cast<I*>(x.order.get());
  auto* const cols = reinterpret_cast<I*>(x.own_cols.get());
  constexpr double sorting_cycles = 30;
  for_each_row(x, sorting_cycles, machine, [&](Index first, Index last) {
    for (Index i = first; i < last; ++i)
      pairs[i] = {from[i], has_order ? order[i] : static_cast<I>(i)};
    std::sort(pairs + first, pairs + last);
    for (Index i = first; i < last; ++i) std::tie(cols[i], order[i]) = pairs[i];
  });
  x.cols = cols;
}

}  // namespace

SortedRows read_rows(const char* name, const SparseOperand& s, const Matrix& x, DType type,
                     bool sorts, const Machine& machine) {
  SortedRows rows{naming(name, [&] { return compress_rows(s, machine); }), {}};
  with_index_type(rows.wide, [&]<class I>(I) {
    if (!sorts || !survey<I>(rows, machine)) return;
    sort_columns<I>(rows, machine);
    survey<I>(rows, machine);
  });
  rows.values = row_values(s, rows, x.cast, type, machine);
  rows.order.reset();
  return rows;
}

bool are_results(const Problem& p, DType type) {
  return p.epilogue.is_identity() && same_bits(type, p.c.type);
}

void store_entries(Problem p, std::byte* sums, const Matrix& c, Index rows, Index cols,
                   const Machine& machine) {
  DType type = sum_type_of_entries(p);
  if (kind_of(type) == Kind::integer) type = size_of(type) == 4 ? DType::i32 : DType::i64;
  p.m = rows;
  p.n = cols;
  p.a = {sums, cols, 1, type, type, false};
  p.c = c;
  (p.k == 0 ? scale_result : store_sums)(*machine.isa, p, machine.threads);
}

}  // namespace matloom::cpu
