// The canonical form that `make_problem` gives a call.
#include "core/problem.hpp"

#include <gtest/gtest.h>

#include <array>

#include "selftest/array.hpp"

namespace matloom::test {
namespace {

using enum DType;
using Triple = std::array<Index, 3>;

Array laid(const Dims& shape, const Layout& layout = {}, DType type = f32) {
  return {type, shape, strides_for(shape, layout)};
}

Triple sizes_of(const Problem& p) { return {p.m, p.n, p.k}; }

TEST(Problem, VectorsArePromoted) {
  EXPECT_EQ(sizes_of(make_problem(laid({4}), laid({4}), laid({}), {})), (Triple{1, 1, 4}));
  EXPECT_EQ(sizes_of(make_problem(laid({4}), laid({4, 3}), laid({3}), {})), (Triple{1, 3, 4}));
  EXPECT_EQ(sizes_of(make_problem(laid({2, 4}), laid({4}), laid({2}), {})), (Triple{2, 1, 4}));
}

TEST(Problem, AnEmptyResultHasNoRowsAndZeroAlphaNoTerms) {
  EXPECT_EQ(make_problem(laid({0, 2, 4}), laid({4, 3}), laid({0, 2, 3}), {}).m, 0);
  EXPECT_EQ(make_problem(laid({2, 4}), laid({4, 0}), laid({2, 0}), {}).m, 0);
  EXPECT_EQ(make_problem(laid({2, 4}), laid({4, 3}), laid({2, 3}), {.alpha = 0}).k, 0);
}

TEST(Problem, BatchAxesMergeWhereOneStrideWalksThem) {
  const Array b = laid({5, 1, 6, 4, 3});
  const Array c = laid({5, 1, 6, 2, 3});
  const Problem merged = make_problem(laid({5, 1, 6, 2, 4}), b, c, {});
  ASSERT_EQ(merged.batch.size(), 1);
  EXPECT_EQ(merged.batch[0].extent, 30);
  const BatchOffset last = batch_offset(merged.batch, 29);
  EXPECT_EQ((Triple{last.a, last.b, last.c}), (Triple{232, 348, 174}));

  const Problem padded = make_problem(laid({5, 1, 6, 2, 4}, {.pad = 1}), b, c, {});
  EXPECT_EQ(padded.batch.size(), 2);
  EXPECT_EQ(batch_count(padded.batch), 30);
}

TEST(Problem, PermutedBatchAxesMerge) {
  const auto swapped = [](Index rows, Index cols) {
    return Array(f32, {5, 6, rows, cols}, {rows * cols, 5 * rows * cols, cols, 1});
  };
  EXPECT_EQ(make_problem(swapped(2, 4), swapped(4, 3), swapped(2, 3), {}).batch.size(), 1);
}

TEST(Problem, TheLongestAxisThatSharesALargeBBecomesTheRows) {
  const auto sliced = [](Index n) {
    Operand a = laid({50, 8, 200});
    a.shape[1] = 3;
    return make_problem(a, laid({200, n}), laid({50, 3, n}), {});
  };
  EXPECT_EQ(sizes_of(sliced(100)), (Triple{50, 100, 200}));
  EXPECT_EQ(sizes_of(sliced(4)), (Triple{3, 4, 200}));
}

TEST(Problem, ASharedOperandFoldsTheBatch) {
  const Problem rows = make_problem(laid({5, 6, 2, 4}), laid({4, 3}), laid({5, 6, 2, 3}), {});
  EXPECT_TRUE(rows.batch.empty());
  EXPECT_EQ(sizes_of(rows), (Triple{60, 3, 4}));

  const Layout by_columns{.column_major = true};
  const Problem cols =
      make_problem(laid({2, 4}), laid({7, 4, 3}, by_columns), laid({7, 2, 3}, by_columns), {});
  EXPECT_TRUE(cols.batch.empty());
  EXPECT_TRUE(cols.transposed);
  EXPECT_EQ(sizes_of(cols), (Triple{21, 2, 4}));

  const Problem vectors = make_problem(laid({2, 4}), laid({7, 4, 1}), laid({7, 2, 1}), {});
  EXPECT_TRUE(vectors.batch.empty());
  EXPECT_EQ(vectors.m * vectors.n, 14);
}

TEST(Problem, ABatchThatDoesNotContinueTheRowsStays) {
  const Array a = laid({7, 2, 4}, {.column_major = true});
  EXPECT_EQ(batch_count(make_problem(a, laid({4, 3}), laid({7, 2, 3}), {}).batch), 7);
  const Options lower{.triangle = Triangle::lower};
  EXPECT_EQ(make_problem(laid({7, 3, 4}), laid({4, 3}), laid({7, 3, 3}), lower).m, 3);
}

TEST(Problem, AColumnMajorResultTransposesEverything) {
  const Array a = laid({3, 4});
  const Array b = laid({4, 3}, {}, f64);
  const Problem p =
      make_problem(a, b, laid({3, 3}, {.column_major = true}), {.triangle = Triangle::lower});
  EXPECT_TRUE(p.transposed);
  EXPECT_EQ(p.c.col, 1);
  EXPECT_EQ(p.a.data, b.data);
  EXPECT_EQ(p.a.type, f64);
  EXPECT_EQ(p.b.col, 4);
  EXPECT_EQ(p.epilogue.triangle, Triangle::upper);
}

TEST(Problem, ReversedAxesTurnForward) {
  const Layout backwards{.reversed = 3};
  const Array a = laid({2, 4}, backwards);
  const Array b = laid({4, 3}, backwards);
  const Array c = laid({2, 3}, backwards);
  const Problem p = make_problem(a, b, c, {});
  EXPECT_EQ((Triple{p.a.row, p.b.row, p.c.row}), (Triple{4, 3, 3}));
  EXPECT_EQ((Triple{p.a.col, p.b.col, p.c.col}), (Triple{1, 1, 1}));
  EXPECT_EQ(p.c.data, c.at(-5));
  EXPECT_EQ(make_problem(a, b, c, {.batch_invariant = true}).a.col, -1);
}

TEST(Problem, SymmetryIsRecognised) {
  const Array a = laid({2, 3, 3}, {}, c64);
  const Array c = laid({2, 3, 3}, {}, c64);
  const auto symmetry = [&](const Array& x, const Array& y, const Options& options = {}) {
    return make_problem(x, y, c, options).symmetry;
  };
  EXPECT_EQ(symmetry(a, transposed(a)), Symmetry::symmetric);
  EXPECT_EQ(symmetry(transposed(a), a), Symmetry::symmetric);
  EXPECT_EQ(symmetry(conjugated(a), conjugated(transposed(a))), Symmetry::symmetric);
  EXPECT_EQ(symmetry(a, conjugated(transposed(a))), Symmetry::hermitian);
  EXPECT_EQ(symmetry(a, a), Symmetry::none);
  EXPECT_EQ(symmetry(a, transposed(laid({2, 3, 3}, {}, c64))), Symmetry::none);
  EXPECT_EQ(symmetry(a, a.view({3, 3}, {1, 3})), Symmetry::none);
  EXPECT_EQ(symmetry(a, transposed(a), {.triangle = Triangle::upper}), Symmetry::none);
}

TEST(Problem, ArithmeticTypes) {
  EXPECT_EQ(arithmetic_type(DType::bf16, DType::f16, DType::f16, {}), f32);
  EXPECT_EQ(arithmetic_type(i8, u8, f32, {}), f32);
  EXPECT_EQ(arithmetic_type(i32, f32, f32, {}), f64);
  EXPECT_EQ(arithmetic_type(f64, f64, f32, {}), f64);
  EXPECT_EQ(arithmetic_type(f64, f64, f32, f32), f32);
  EXPECT_EQ(arithmetic_type(f32, f32, c64, {}), c64);
  EXPECT_EQ(arithmetic_type(f64, c64, c64, {}), c128);
  EXPECT_EQ(arithmetic_type(i64, u64, i8, {}), i8);
  EXPECT_EQ(arithmetic_type(boolean, boolean, boolean, {}), boolean);
}

}  // namespace
}  // namespace matloom::test
