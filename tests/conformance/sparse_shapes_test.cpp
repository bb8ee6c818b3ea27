// Sparse products with the row lengths, widths and sizes at which the routes and kernels change.
#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <numeric>

#include "selftest/sparse_array.hpp"
#include "support/fixture.hpp"

namespace matloom::test {
namespace {

using enum DType;

/// Short rows of all lengths, a fifth of them empty.
std::vector<Index> ragged_lengths(Maker& maker, Index rows, Index longest) {
  std::vector<Index> lengths(rows);
  for (Index& length : lengths) length = maker.one_in(5) ? 0 : maker.between(1, longest);
  return lengths;
}

SparseArray with_lengths(Maker& maker, Storage storage, DType type,
                         const std::vector<Index>& lengths, Index cols) {
  return stored_as(maker, storage, type, std::ssize(lengths), cols,
                   entries_in_rows(maker, type, lengths, cols));
}

Side some_side(Maker& maker) { return maker.one_in(4) ? Side::right : Side::left; }

TEST_P(EverySparseRoute, OnlyAPreparedMatrixHasALayoutOfItsOwn) {
  const SparseArray s = with_lengths(*this, Storage::csr, f32, {2, 0, 1}, 4);
  const std::string route =
      target().explain(backend(), times(s.operand, ones(f32, {4}), ones(f32, {3}))).summary.text;
  const char* layout = target().is_gpu() ? "bundles" : "slices";
  EXPECT_EQ(route.find(layout) != std::string::npos, target().handling == Handling::prepared)
      << route;
}

TEST_P(EverySparseRoute, SparseAtEveryWidth) {
  // Enough for every strip that a planner chooses, with every remainder.
  const Index most_bytes = target().is_gpu() ? 288 : 1152;
  for (const DType type : {f32, f64, c64, c128, i32, i64}) {
    const SparseArray s = with_lengths(*this, Storage::csr, type, ragged_lengths(*this, 19, 6), 7);
    for (Index n = 1; n <= most_bytes / size_of(type); ++n) {
      ASSERT_TRUE(is_right(sparse_call(*this, s, Side::left, {type, type, n})));
    }
  }
}

TEST_P(EverySparseRoute, SparseWithManyRaggedRows) {
  for (const Storage storage : every_storage) {
    for (const Index rows : {15, 16, 17, 257, 4500}) {
      const DType type = pick({f32, f32, f64, f64, c64, i32, DType::bf16});
      const SparseArray s =
          with_lengths(*this, storage, type, ragged_lengths(*this, rows, pick({2, 9, 40})), 23);
      for (const Index n : {Index{-1}, pick<Index>({1, 2, 3, 8, 17})}) {
        const Strides strides = pick({Strides::row_major, Strides::any});
        ASSERT_TRUE(is_right(sparse_call(*this, s, some_side(*this), {type, type, n, strides})));
      }
    }
  }
}

TEST_P(EverySparseRoute, SparseRowsOfEveryLength) {
  std::vector<Index> lengths(70);
  std::iota(lengths.begin(), lengths.end(), 0);
  for (Index power = 128; power <= 16384; power *= 2) {
    lengths.insert(lengths.end(), {power - 1, 0, power, power + 1});
  }
  for (const DType type : {f32, f64}) {
    const SparseArray s = with_lengths(*this, pick(every_storage), type, lengths, 61);
    for (const Index n : {-1, 5, 33}) {
      ASSERT_TRUE(is_right(sparse_call(*this, s, Side::left, {type, type, n})));
    }
  }
}

// Pieces must be added before the sum is scaled or rounded, and beta must be applied once.
TEST_P(EverySparseRoute, SparseRowsThatAreCutIntoPieces) {
  const Index unit = target().sized(1000, 200);
  const std::vector<std::vector<Index>> patterns{
      {20 * unit}, {0, 9 * unit, 0, 0, 1, 257, 3, 0}, {9 * unit, 17 * unit, 2, 600, 9 * unit}};
  for (const Types types : {Types{f32},
                            Types{f64},
                            Types{c64},
                            Types{c128},
                            Types{DType::f16},
                            Types{DType::bf16},
                            Types{i8},
                            Types{i64},
                            Types{boolean},
                            {f32, f32, DType::bf16},
                            {f32, c64, c64},
                            {i8, i8, i32}}) {
    for (const std::vector<Index>& lengths : patterns) {
      const SparseArray s = with_lengths(*this, pick(every_storage), types.a, lengths, 37);
      for (const Strides strides : {Strides::row_major, Strides::blas, Strides::any}) {
        const DensePart dense{types.b, types.c,     pick({-1, 1, 3, 21}),
                              strides, Fill::small, one_in(5) ? Dims{2} : Dims{}};
        ASSERT_TRUE(is_right(sparse_call(*this, s, some_side(*this), dense)));
      }
    }
  }
}

TEST_P(EverySparseRoute, SparseColumnsAroundSixteenBits) {
  for (const Index cols : {65536, 65537, 70001}) {
    for (const DType type : {f32, f64}) {
      std::vector<Entry> entries = entries_in_rows(*this, type, {5, 0, 300}, cols);
      for (const Index col : {Index{0}, Index{32767}, Index{32768}, Index{65535}, cols - 1}) {
        entries.push_back({3, col, 1});
      }
      const SparseArray s = stored_as(*this, pick(every_storage), type, 4, cols, entries);
      const Index n = type == f32 ? 3 : 2;
      const Array b(type, {cols, n});  // NaN, but for the rows that are named
      Values expected(4 * n);
      for (const Entry& entry : entries) {
        for (Index j = 0; j < n; ++j) {
          const Index x = entry.col % 1009 + j;
          store(type, b.at(entry.col * n + j), x);
          expected[entry.row * n + j] += entry.value.value * static_cast<double>(x);
        }
      }
      const Array c(type, {4, n});
      run(times(s.operand, b, c));
      EXPECT_EQ(c.values(), expected) << cols << " columns";
      const Array vector(type, {4});
      run(times(s.operand, b.view({cols}, {n}), vector));
      for (Index row = 0; row < 4; ++row) {
        EXPECT_EQ(vector.values()[row], expected[row * n]) << cols << " columns";
      }
    }
  }
}

// Padding a short row with zeros would turn an infinity into NaN, or let in a row that is not
// named.
TEST_P(EverySparseRoute, OnlyTheRowsOfBThatEntriesNameReachC) {
  constexpr double nan = std::numeric_limits<double>::quiet_NaN();
  constexpr double inf = std::numeric_limits<double>::infinity();
  constexpr Index k = 61;  // no entry names a multiple of 3, as the first and last columns are
  const auto element = [](Index row, Index j) {
    if (row % 3 == 0) return row % 2 == 0 ? nan : -inf;
    return row == 7 ? inf : row == 59 ? nan : static_cast<double>((row + j) % 5);
  };
  for (const Storage storage : every_storage) {
    std::vector<Index> lengths = ragged_lengths(*this, 150, 12);
    lengths[70] = 9001;
    std::vector<Entry> entries = entries_in_rows(*this, u8, lengths, k - 1);
    for (Entry& entry : entries) {
      if (entry.col % 3 == 0) ++entry.col;
      if (entry.row == 70 && (entry.col == 7 || entry.col == 59)) entry.col = 1;
    }
    for (const DType type : {f32, f64}) {
      const SparseArray s = stored_as(*this, storage, type, 150, k, entries);
      for (const Index n : {1, 3, 16, 37}) {
        const Array b(type, {k, n});
        for (Index i = 0; i < k * n; ++i) store(type, b.at(i), element(i / n, i % n));
        const Array c(type, {150, n});
        run(times(s.operand, b, c));
        const Values got = c.values();
        for (const Index j : {Index{0}, n - 1}) {
          std::vector<double> sums(150);
          for (const Entry& x : entries) sums[x.row] += x.value.value.real() * element(x.col, j);
          for (Index row = 0; row < 150; ++row) {
            const double x = got[row * n + j].real();
            ASSERT_TRUE(x == sums[row] || (std::isnan(x) && std::isnan(sums[row])))
                << "C(" << row << ", " << j << ") of " << n << " is " << x << ", not " << sums[row];
          }
        }
      }
    }
  }
}

// A CPU writes such a C around its caches. The rows repeat, so a small product says what they hold.
TEST_P(EverySparseRoute, LargeSparseResult) {
  constexpr Index result_bytes = Index{17} << 20;
  struct Result {
    DType type;
    Index n;
    Index pad;
    Place place;
    int beta = 0;
  };
  int streamed = 0;
  for (const auto [type, n, pad, place, beta] : {Result{f32, 128, 0, Place::front},
                                                 {f32, 128, 0, Place::inside},
                                                 {f32, 112, 16, Place::front},
                                                 {f32, 131, 13, Place::front},
                                                 {f64, 37, 0, Place::back},
                                                 {c64, 16, 0, Place::front},
                                                 {f32, 128, 0, Place::front, 2}}) {
    const std::vector<Index> lengths{2, 0, 1, 3, 1, 0, 1};
    const Index period = std::ssize(lengths);
    const std::vector<Entry> first = entries_in_rows(*this, type, lengths, 9);
    const SparseArray head(type, period, 9, first);
    Call small{
        head.dense(), array(type, {9, n}, {}), ones(type, {period, n}), {.alpha = 3, .beta = beta}};
    small.sparse_a = head.operand;
    ASSERT_TRUE(is_right(small));

    const Index row_bytes = n * size_of(type);
    const Index rows = round_up(result_bytes / row_bytes, period);
    std::vector<Entry> entries;
    for (Index row = 0; row < rows; row += period) {
      for (const Entry& x : first) entries.push_back({row + x.row, x.col, x.value});
    }
    entries.insert(entries.end(), 9000, {rows - 1, 0, 0});  // a row that is cut
    const SparseArray s = stored_as(*this, Storage::csr, type, rows, 9, std::move(entries));
    const Array c(type, {rows, n}, {n + pad, 1}, place);
    const Array expected(type, {rows, n}, {n + pad, 1}, place);
    const Array old = ones(type, {n});
    for (Index row = 0; row < rows; ++row) {
      if (beta != 0) std::memcpy(c.at(row * (n + pad)), old.data, row_bytes);
      std::memcpy(expected.at(row * (n + pad)), small.c.at(row % period * n), row_bytes);
    }
    const Call large = target().handled(backend(), times(s.operand, small.b, c, small.options));
    streamed +=
        target().explain(backend(), large).summary.text.find("streamed") != std::string::npos;
    run(large);
    EXPECT_EQ(std::memcmp(c.memory.data(), expected.memory.data(), c.memory.size()), 0)
        << rows << " rows of " << n;
  }
  EXPECT_EQ(streamed > 0, !target().is_gpu());
}

TEST_P(EverySparseRoute, LongSparseRowsNeedFewPartialSums) {
  constexpr Index rows = 8;
  constexpr Index length = 40000;
  constexpr Index n = 1 << 16;
  const Array b(f32, {3, n});
  const Array c(f32, {rows, n});
  for (const Storage storage : {Storage::csr, Storage::transposed_coo}) {
    const SparseArray s = with_lengths(*this, storage, f32, std::vector<Index>(rows, length), 3);
    EXPECT_LT(target().explain(backend(), times(s.operand, b, c)).summary.workspace_bytes,
              rows * length * n * sizeof(float) / 1000);
  }
}

}  // namespace
}  // namespace matloom::test
