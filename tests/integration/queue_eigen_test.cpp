// A queue takes other libraries' arrays as `matmul` does.
#include <gtest/gtest.h>

#include <Eigen/Core>
#include <Eigen/SparseCore>
#include <utility>

#include "matloom/matloom.hpp"
#include "support/stall.hpp"

namespace matloom::test {
namespace {

using Dense = Eigen::MatrixXd;
using Sparse = Eigen::SparseMatrix<double>;

template <class A, class B, class C = Dense&>
constexpr bool takes = requires(Queue queue) {
  queue.matmul(std::declval<A>(), std::declval<B>(), std::declval<C>());
};

// A temporary is refused only if the memory dies with it.
static_assert(takes<Dense&, const Dense&> && takes<Sparse&, Dense&> && takes<Dense&, Sparse&>);
static_assert(takes<Eigen::Map<Dense>, Eigen::Ref<Dense>, Eigen::Block<Dense>>);
static_assert(takes<Eigen::Map<Sparse>, Dense&> && takes<Dense&, Eigen::Transpose<Sparse>>);
static_assert(takes<SparseMatrix, Dense&>);
static_assert(!takes<Dense, Dense&> && !takes<Dense&, Dense> && !takes<Dense&, Dense&, Dense>);
static_assert(!takes<const Dense, Dense&> && !takes<Eigen::Matrix2d, Eigen::ArrayXXd>);
static_assert(!takes<Sparse, Dense&> && !takes<Dense&, const Sparse>);
static_assert(!takes<Sparse&, Dense> && !takes<const Dense, SparseMatrix&>);
static_assert(std::is_convertible_v<Dense&, OptionalArray> &&
              std::is_convertible_v<Eigen::Map<Dense>, OptionalArray>);
static_assert(!std::is_convertible_v<Dense, OptionalArray> &&
              !std::is_convertible_v<const Dense, OptionalArray>);

TEST(Queue, BorrowsEigenMatricesBlocksAndSparseMatrices) {
  const Eigen::MatrixXd a{{1, 2, 3}, {4, 5, 6}};
  const Eigen::SparseMatrix<double> sparse = a.sparseView();
  Eigen::MatrixXd gram = Eigen::MatrixXd::Zero(3, 3);
  Eigen::MatrixXd c(3, 3);
  Queue queue{Device::cpu()};
  const Stall stall(queue);
  queue.matmul(sparse, a.transpose(), gram.topLeftCorner(2, 2));
  queue.matmul(gram.leftCols(2), sparse, c);
  Stall::release();
  queue.wait();
  EXPECT_EQ(c, (Eigen::MatrixXd{{142, 188, 234}, {340, 449, 558}, {0, 0, 0}}));
}

}  // namespace
}  // namespace matloom::test
