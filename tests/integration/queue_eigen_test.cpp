// A queue takes other libraries' arrays as `matmul` does.
#include <gtest/gtest.h>

#include <Eigen/Core>
#include <Eigen/SparseCore>

#include "matloom/matloom.hpp"
#include "support/stall.hpp"

namespace matloom::test {
namespace {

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
