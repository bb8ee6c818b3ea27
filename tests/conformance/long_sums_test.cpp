// Millions of equal terms. Added in one chain, their rounding errors all fall on the same side.
#include <gtest/gtest.h>

#include <complex>
#include <numeric>
#include <vector>

#include "core/integers.hpp"
#include "matloom/matloom.hpp"

namespace matloom::test {
namespace {

/// The first of `rows` rows holds `length` entries of 0.1. The others share `length` more, so that
/// every second entry is the long row's.
template <class T>
struct LongRow {
  LongRow(int length, int rows) : rows(rows), length(length) {
    for (int col = 0; col < length; ++col) {
      starts.push_back(2 * col);
      row_of.insert(row_of.end(), {0, 1 + col % (rows - 1)});
      col_of.insert(col_of.end(), {col, col});
    }
    starts.push_back(2 * length);
  }

  [[nodiscard]] SparseOperand csc() const {
    return transposed(
        CsrView{length, rows, values.size(), starts.data(), row_of.data(), values.data()});
  }
  [[nodiscard]] SparseOperand transposed_coo() const {
    return transposed(
        CooView{length, rows, values.size(), col_of.data(), row_of.data(), values.data()});
  }

  int rows, length;
  std::vector<int> starts, row_of, col_of;
  std::vector<T> values = std::vector<T>(2 * std::size_t(length), T(0.1F));
};

/// Whether the first row of `a` times `n` columns of ones is a tenth of `k`, with the same bits on
/// one thread and on three.
template <class T, class A>
testing::AssertionResult sums_tenths(const A& a, Index m, Index k, Index n,
                                     bool invariant = false) {
  const std::vector<T> ones(n == 1 ? k : n, 1);
  const View b{ones.data(), {k, n}, {n == 1 ? 1 : 0, 1}};
  std::vector<T> c[2] = {std::vector<T>(m * n), std::vector<T>(m * n)};
  const int before = get_num_threads();
  for (const int i : {0, 1}) {
    set_num_threads(1 + 2 * i);
    matmul(a, b, View{c[i].data(), {m, n}}, {.batch_invariant = invariant});
  }
  set_num_threads(before);
  if (c[0] != c[1]) return testing::AssertionFailure() << "the threads change the bits";
  for (Index j = 0; j < n; ++j) {
    const double error = std::abs(std::complex<double>(c[0][j]) / (0.1F * double(k)) - 1.0);
    if (!(error < 1e-4)) return testing::AssertionFailure() << "the relative error is " << error;
  }
  return testing::AssertionSuccess();
}

template <class T>
void check_scattered(int length, int rows) {
  const LongRow<T> x(length, rows);
  EXPECT_TRUE(sums_tenths<T>(x.csc(), rows, length, 1));
  EXPECT_TRUE(sums_tenths<T>(x.transposed_coo(), rows, length, 1));
}

TEST(LongSums, ScatteredColumns) {
  check_scattered<float>(1'000'000, 2);
  check_scattered<float>(300'000, 300'000);
  check_scattered<std::complex<float>>(100'000, 65);
}

TEST(LongSums, LargeSparseRows) {
  constexpr int k = 10'000'000, starts[] = {0, k};
  std::vector<int> cols(k);
  std::iota(cols.begin(), cols.end(), 0);
  const std::vector<float> values(k, 0.1F);
  const CsrView row{1, k, k, starts, cols.data(), values.data()};
  const SparseMatrix prepared(row);
  for (const bool invariant : {false, true}) {
    for (const Index n : {1, 3}) {
      EXPECT_TRUE(sums_tenths<float>(row, 1, k, n, invariant)) << n << " " << invariant;
      EXPECT_TRUE(sums_tenths<float>(prepared, 1, k, n, invariant)) << n << " " << invariant;
    }
  }
}

// Whole numbers, so that a piece that is lost, repeated or given to another row shows.
TEST(LongSums, BunchesBesideOtherLongRows) {
  const std::vector<int> starts{0, 700, 300'700, 300'705, 301'705, 601'000, 602'000};
  const Index m = std::ssize(starts) - 1, k = 7, n = 3;
  std::vector<int> cols(starts.back());
  std::vector<std::complex<float>> values(starts.back()), b(k * n), expected(m * n);
  std::iota(b.begin(), b.end(), -9.0F);
  for (Index row = 0; row < m; ++row) {
    for (int entry = starts[row]; entry < starts[row + 1]; ++entry) {
      cols[entry] = entry / 100 % 7;
      values[entry] = {static_cast<float>(entry / 999 % 3), 1};
      for (Index j = 0; j < n; ++j) expected[row * n + j] += values[entry] * b[cols[entry] * n + j];
    }
  }
  const CsrView matrix{m, k, values.size(), starts.data(), cols.data(), values.data()};
  const SparseMatrix prepared(matrix);
  for (const SparseOperand& s : {SparseOperand(matrix), SparseOperand(prepared)}) {
    std::vector<std::complex<float>> c(m * n);
    matmul(s, View{b.data(), {k, n}}, View{c.data(), {m, n}}, {.batch_invariant = true});
    EXPECT_EQ(c, expected);
  }
}

// Whole numbers again, so that totals that are lost or given to another element show.
TEST(LongSums, LargeDenseBatchesAndTriangles) {
  constexpr Index k = 2'200'000, items = 2, side = 7;
  std::vector<double> a(items * side), b(side);
  std::iota(a.begin(), a.end(), 1);
  std::iota(b.begin(), b.end(), -3);
  for (const Triangle triangle : {Triangle::full, Triangle::lower, Triangle::upper}) {
    std::vector<double> c(items * side * side, 5), expected = c;
    for (Index at = 0; at < std::ssize(c); ++at) {
      const Index i = at / side % side, j = at % side;
      if (triangle == Triangle::full || i == j || (triangle == Triangle::lower) == (i > j))
        expected[at] = 2 * k * a[at / side] * b[j] + 3 * 5;
    }
    matmul(View{a.data(), {items, side, k}, {side, 1, 0}}, View{b.data(), {k, side}, {0, 1}},
           View{c.data(), {items, side, side}},
           {.alpha = 2, .beta = 3, .triangle = triangle, .batch_invariant = true});
    EXPECT_EQ(c, expected);
  }
}

// With few rows beside a wide B the blocks of K are shallow, so each part of K has many.
TEST(LongSums, LargeStreams) {
  constexpr Index k = 3'000'000, n = 260;
  const float one = 1;
  std::vector<float> b(n), c(n);
  std::iota(b.begin(), b.end(), 0.1F);
  matmul(View{&one, {k}, {0}}, View{b.data(), {k, n}, {0, 1}}, View{c.data(), {n}});
  for (Index j = 0; j < n; ++j) ASSERT_NEAR(c[j] / b[j] / k, 1, 1e-4) << j;
}

TEST(LongSums, LargeDenseRows) {
  constexpr Index k = 20'000'000;
  const float tenth = 0.1F;
  for (const bool invariant : {false, true}) {
    EXPECT_TRUE(sums_tenths<float>(View{&tenth, {2, k}, {0, 0}}, 2, k, 5, invariant)) << invariant;
  }
}

}  // namespace
}  // namespace matloom::test
