// Patterns of indices that the CPU's kernels recognise, and the places where they break.
#include <algorithm>
#include <cmath>
#include <limits>

#include "selftest/sparse_array.hpp"
#include "support/fixture.hpp"
#include "support/refusal.hpp"

namespace matloom::test {
namespace {

using enum DType;

constexpr Index run_rows = 203;

/// Rows of `run` consecutive columns at a time, from multiples of `run + 1`. A few rows end inside
/// a run, and a few have one column out of place.
std::vector<Entry> entries_in_runs(Maker& maker, DType type, Index run, Index cols, Fill fill) {
  std::vector<Entry> entries;
  for (Index row = 0; row < run_rows; ++row) {
    const Index length = run * maker.between(row % 9, 20) + (maker.one_in(6) ? 1 : 0);
    const Index stray = maker.one_in(20) ? maker.between(0, length) : -1;
    for (Index e = 0, first = 0; e < length; ++e) {
      if (e % run == 0) first = maker.between(0, (cols - run) / (run + 1)) * (run + 1);
      entries.push_back({row, e == stray ? 0 : first + e % run, maker.number(type, fill)});
    }
  }
  return entries;
}

/// Mostly short rows without gaps, for long enough that whole registers of row indices rise by
/// ones.
std::vector<Index> short_lengths(Maker& maker, Index rows) {
  std::vector<Index> lengths(rows);
  const Index longest = maker.pick({1, 4, 12});
  for (Index& length : lengths) length = maker.one_in(700) ? 0 : maker.between(1, longest);
  lengths[maker.between(0, rows - 1)] = 600;
  return lengths;
}

TEST_P(EverySparseRoute, SparseColumnsInRuns) {
  for (const DType type : {f32, f64, c64, c128}) {
    for (const Index run : {2, 3, 4, 6}) {
      const Index cols = pick({3, 60}) * (run + 1) + run;  // the last run ends with the vector
      const SparseArray s = stored_as(*this, pick(every_storage), type, run_rows, cols,
                                      entries_in_runs(*this, type, run, cols, Fill::small));
      for (const Strides strides : {Strides::row_major, Strides::any}) {
        ASSERT_TRUE(is_right(sparse_call(*this, s, Side::left, {type, type, -1, strides})));
      }
      Call same = sparse_call(*this, s, Side::left, {type, type, -1});
      same.b = same.b.view({cols}, {0});
      ASSERT_TRUE(is_right(same));
    }
  }
}

TEST_P(EverySparseRoute, NaNBesideARunStaysOutOfC) {
  constexpr double nan = std::numeric_limits<double>::quiet_NaN();
  for (const DType type : {f32, f64}) {
    for (const Index cols : {899, 900, 70000}) {
      const Index width = cols == 899 ? 2 : 3;
      std::vector<Entry> entries = entries_in_runs(*this, type, width, cols, Fill::small);
      const auto element = [=](Index col) {
        return col == 0 || col % (width + 1) == width ? nan : static_cast<double>(col % 7);
      };
      std::vector<double> sums(run_rows);
      for (Entry& x : entries) {
        if (x.row % 5 == 0) x.value = nan;
        sums[x.row] += x.value.value.real() * element(x.col);
      }
      const SparseArray s = stored_as(*this, Storage::csr, type, run_rows, cols, entries);
      const Array b(type, {cols});
      for (Index col = 0; col < cols; ++col) store(type, b.at(col), element(col));
      const Array c(type, {run_rows});
      run(times(s.operand, b, c));
      const Values got = c.values();
      for (Index row = 0; row < run_rows; ++row) {
        const double x = got[row].real();
        ASSERT_TRUE(x == sums[row] || (std::isnan(x) && std::isnan(sums[row])))
            << "row " << row << " is " << x << ", not " << sums[row];
      }
    }
  }
}

TEST_P(EverySparseRoute, SparseThreadsKeepTheBitsOfRunsAndShortRows) {
  constexpr Index rows = 9000, cols = 100;
  for (const DType type : {f32, f64}) {
    const SparseArray runs = stored_as(*this, Storage::csr, type, run_rows, cols,
                                       entries_in_runs(*this, type, 3, cols, Fill::wide));
    ASSERT_TRUE(ignores_thread_count(
        times(runs.operand, array(type, {cols}, {}, Fill::wide), Array(type, {run_rows}))));
    // Rows that fill a register with negative zeros have a sign to lose.
    std::vector<Entry> zeros = entries_in_rows(*this, type, std::vector<Index>(rows, 16), cols);
    for (Entry& x : zeros) x.value = -0.0;
    for (const std::vector<Entry>& entries :
         {zeros, entries_in_rows(*this, type, short_lengths(*this, rows), cols, Fill::wide)}) {
      const SparseArray s = stored_as(*this, Storage::sorted_coo, type, rows, cols, entries);
      ASSERT_TRUE(ignores_thread_count(times(s.operand, ones(type, {cols}), Array(type, {rows}))));
    }
  }
}

TEST_P(EverySparseRoute, OneRowIndexOutOfPlaceAmongSortedOnes) {
  constexpr Index rows = 3000, cols = 3;
  for (int i = 0; i < 24; ++i) {
    std::vector<Entry> entries = entries_in_rows(*this, f32, short_lengths(*this, rows), cols);
    const Index at = between(0, std::ssize(entries) - 1);
    const Index row = entries[at].row;
    entries[at].row = std::clamp<Index>(row + pick({0, 0, -1, 1, 2, -900, 900}), 0, rows - 1);
    const SparseArray s = stored_as(*this, Storage::sorted_coo, f32, rows, cols, entries);
    const Call product = sparse_call(*this, s, Side::left, {f32, f32, pick({-1, 2})});
    ASSERT_TRUE(is_right(product));

    const Index bad = s.operand.base + pick<Index>({-1, rows});
    store(s.operand.index_dtype, s.row_data.at(at), bad);
    const std::vector<std::byte> before = product.c.bits();
    EXPECT_TRUE(is_refused([&] { run(times(s.operand, product.b, product.c)); },
                           {"row", std::to_string(at), std::to_string(bad)}));
    EXPECT_TRUE(product.c.bits() == before);
  }
}

// With the small L2 cache of some variants, these columns are checked during the product.
TEST_P(EverySparseRoute, ALargeMatrixTimesAVectorLeavesCUntouchedIfRefused) {
  constexpr Index rows = 900, cols = 50;
  for (int i = 0; i < 12; ++i) {
    std::vector<Index> lengths(rows);
    for (Index& length : lengths) length = between(0, 80);
    lengths[between(0, rows - 1)] = 20000;
    const DType type = pick({f32, f64, c64, i32});
    const SparseArray s = stored_as(*this, pick({Storage::csr, Storage::sorted_coo}), type, rows,
                                    cols, entries_in_rows(*this, type, lengths, cols));
    Call product = sparse_call(*this, s, Side::left, {type, type, -1, Strides::any});
    product.options.beta = 0;
    ASSERT_TRUE(is_right(product));

    const Index last = s.operand.entries - 1;
    const Index at = pick<Index>({0, between(0, last), between(0, last), last});
    const Index bad = pick<Index>({s.operand.base - 1, s.operand.base + cols, INT32_MAX});
    store(s.operand.index_dtype, s.col_indices.at(at), bad);
    const Call refused = times(s.operand, ones(type, {cols}), array(type, {rows}, {}));
    const std::vector<std::byte> before = refused.c.bits();
    for (const Variant& variant : target().variants(i)) {
      EXPECT_TRUE(is_refused([&] { target().run(*variant.backend, refused); },
                             {"column", std::to_string(at), std::to_string(bad)}));
      EXPECT_TRUE(refused.c.bits() == before);
    }
  }
}

}  // namespace
}  // namespace matloom::test
