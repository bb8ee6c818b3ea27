// Eigen's dense and sparse matrices as operands.
#include <Eigen/Core>
#include <Eigen/SparseCore>
#include <complex>

#include "arrays.hpp"

namespace matloom::test {
namespace {

using Eigen::Dynamic;
using Eigen::MatrixXd;
using RowMajor = Eigen::Matrix<double, Dynamic, Dynamic, Eigen::RowMajor>;

template <class Use>
void in_each_form(int rows, int cols, Use use) {
  MatrixXd pool(12, 13);
  use(MatrixXd(rows, cols));
  use(RowMajor(rows, cols));
  use(pool.block(2, 1, rows, cols));
  use(pool.block(1, 2, cols, rows).transpose());
  use(Eigen::Ref<MatrixXd>(pool.topLeftCorner(rows, cols)));
  using Stride = Eigen::Stride<Dynamic, Dynamic>;
  use(Eigen::Map<MatrixXd, 0, Stride>(&pool(0, 11), rows, cols, Stride(-17, 3)));
}

MatrixXd filled(int rows, int cols, int (*value)(int, int)) {
  MatrixXd x(rows, cols);
  fill(x, rows, cols, value);
  return x;
}

TEST(EigenDense, EachOperandInEveryForm) {
  in_each_form(m, k, [](auto a) { EXPECT_TRUE(multiplies(a, MatrixXd(k, n), MatrixXd(m, n))); });
  in_each_form(k, n, [](auto b) { EXPECT_TRUE(multiplies(MatrixXd(m, k), b, MatrixXd(m, n))); });
  in_each_form(m, n, [](auto c) { EXPECT_TRUE(multiplies(MatrixXd(m, k), MatrixXd(k, n), c)); });
}

TEST(EigenDense, FixedSizesArraysAndMixedTypes) {
  EXPECT_TRUE(multiplies(Eigen::Matrix<float, m, k>(), Eigen::ArrayXXi(k, n), MatrixXd(m, n)));
  EXPECT_TRUE(multiplies(Eigen::Matrix<Eigen::half, m, k>(), Eigen::Matrix<Eigen::bfloat16, k, n>(),
                         Eigen::MatrixXf(m, n)));
}

TEST(EigenDense, ATemporaryBlockIsWrittenInPlace) {
  const MatrixXd a = filled(m, k, a_at);
  MatrixXd c = MatrixXd::Constant(7, 8, 9);
  MatrixXd expected = c;
  expected.block(2, 1, m, n) = filled(m, n, c_at);
  matmul(a.topRows(m), filled(k, n, b_at), c.block(2, 1, m, n));
  EXPECT_EQ(c, expected);
  EXPECT_EQ(view_of(c.block(2, 1, m, n)).data, &c(2, 1));

  matmul(transposed(filled(k, n, b_at)), transposed(a), transposed(c.block(2, 1, m, n)),
         {.beta = -1});
  expected.block(2, 1, m, n).setZero();
  EXPECT_EQ(c, expected);
}

TEST(EigenDense, VectorsAreMatricesOfOneRowOrColumn) {
  const MatrixXd a = filled(m, k, a_at);
  const MatrixXd b = filled(k, n, b_at);
  MatrixXd by_rows(m, n);
  RowMajor by_cols(m, n);
  for (int i = 0; i < m; ++i) matmul(a.row(i), b, by_rows.row(i));
  for (int j = 0; j < n; ++j) matmul(a, Eigen::VectorXd(b.col(j)), by_cols.col(j));
  EXPECT_TRUE(holds_product(by_rows));
  EXPECT_TRUE(holds_product(by_cols));
  Eigen::VectorXd y(m);
  matmul(a, b.diagonal(), y);
  EXPECT_EQ(y, a.lazyProduct(b.diagonal()));
}

TEST(EigenDense, ConjugatesInAPlan) {
  using namespace std::complex_literals;
  const Eigen::Vector2cd a(1. + 2i, 3i);
  Eigen::Matrix2cd c;
  plan(a, conjugated(a.transpose()), c).run(a, conjugated(a.transpose()), c);
  EXPECT_EQ(c, a.lazyProduct(a.adjoint()));
}

template <class Sparse>
void check_sparse() {
  MatrixXd a = filled(m, k, a_at);
  a(0, 0) = a(2, 1) = 0;
  const MatrixXd b = filled(k, n, b_at);
  const MatrixXd expected = a.lazyProduct(b);
  Sparse s = a.sparseView();
  const auto product = [](const auto& x, const auto& y, int rows, int cols) {
    MatrixXd c = MatrixXd::Constant(rows, cols, -999);
    matmul(x, y, c);
    return c;
  };
  EXPECT_EQ(product(s, b, m, n), expected);
  EXPECT_EQ(product(SparseMatrix(s), b, m, n), expected);
  EXPECT_EQ(product(conjugated(s), b, m, n), expected);
  EXPECT_EQ(product(b.transpose(), s.transpose(), n, m), expected.transpose());
  EXPECT_EQ(product(b.transpose(), transposed(s), n, m), expected.transpose());
  const Eigen::Map<const Sparse> map(m, k, s.nonZeros(), s.outerIndexPtr(), s.innerIndexPtr(),
                                     s.valuePtr());
  EXPECT_EQ(product(map, b, m, n), expected);
  EXPECT_EQ(view_of(s).values, s.valuePtr());
  EXPECT_EQ(product(Sparse(m, k), b, m, n), MatrixXd::Zero(m, n));

  EXPECT_TRUE(is_refused([&] { view_of(s.innerVectors(1, 2)); }, {"block", "copy it"}));
  s.insert(0, 0) = 1;
  EXPECT_TRUE(is_refused([&] { return SparseMatrix(s); }, {"makeCompressed"}));
  EXPECT_TRUE(is_refused([&] { product(s, b, m, n); }, {"makeCompressed"}));
}

TEST(EigenSparse, ByColumns) { check_sparse<Eigen::SparseMatrix<double>>(); }

TEST(EigenSparse, ByRowsWithWideIndices) {
  check_sparse<Eigen::SparseMatrix<double, Eigen::RowMajor, std::int64_t>>();
}

TEST(EigenSparse, AVectorIsRefused) {
  EXPECT_TRUE(is_refused([] { view_of(Eigen::SparseVector<double>(3)); }, {"sparse vector"}));
}

}  // namespace
}  // namespace matloom::test
