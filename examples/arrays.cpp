// One product of three libraries' arrays, and a sparse one. Nothing is copied.
#include <Eigen/Core>
#include <Eigen/SparseCore>
#include <Kokkos_Core.hpp>
#include <cuda/std/mdspan>  // or <mdspan> in C++23
#include <iostream>
#include <matloom/matloom.hpp>

int main() {
  const Kokkos::ScopeGuard kokkos;

  const double numbers[] = {1, 2, 3, 4, 5, 6};
  const cuda::std::mdspan a(numbers, 2, 3);
  const Kokkos::View<double**, Kokkos::LayoutLeft, Kokkos::HostSpace> b("b", 3, 2);
  Kokkos::deep_copy(b, 1.0);
  Eigen::MatrixXd c = Eigen::MatrixXd::Zero(3, 3);
  matloom::matmul(a, b, c.block(1, 1, 2, 2));
  std::cout << c << '\n';

  Eigen::SparseMatrix<double> pick(1, 3);
  pick.insert(0, 2) = 2;
  pick.makeCompressed();
  const matloom::SparseMatrix prepared(pick);
  Eigen::RowVector3d row;
  matloom::matmul(prepared, c, row);
  std::cout << row << '\n';
  return row == Eigen::RowVector3d(0, 30, 30) ? 0 : 1;
}
