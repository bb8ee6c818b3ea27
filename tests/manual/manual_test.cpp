// Runs each C++ snippet of the manual among the variables that it takes for granted.
#include <gtest/gtest.h>

#include <complex>
#include <iostream>
#include <matloom/matloom.hpp>
#include <matloom/tile.hpp>
#include <vector>

#include "runtime/devices.hpp"

#ifdef HAS_ARRAY_LIBRARIES
#include <Eigen/Core>
#include <Eigen/SparseCore>
#include <Kokkos_Core.hpp>
#include <cuda/std/mdspan>
#endif

namespace tiles {
#include "tiles_0.inc"
}

namespace matloom {
namespace {

using Floats = std::vector<float>;

struct Matrix {
  Floats values = Floats(4);

  View<float> view() { return {values.data(), {2, 2}}; }
};

class ManualSnippet : public testing::Test {
 protected:
  Matrix left{{1, 2, 3, 4}}, right{{0, 1, 2, 0}}, result;
  View<float> a = left.view(), b = right.view(), c = result.view();
  const Floats product{4, 1, 8, 3};
};
using ManualVendor = ManualSnippet;

TEST_F(ManualSnippet, Readme) {
#include "README_0.inc"
  EXPECT_EQ(Floats(c, c + 4), (Floats{7, 16, 16, 38.5}));
}

TEST_F(ManualSnippet, Views) {
  const std::int64_t batch = 2, m = 1, n = 2, k = 2, lda = 2;
  const float* const ptr = left.values.data();
  result.values = {1, 2, 3, 4};
  float* const out = result.values.data();
#include "cpp_0.inc"
  EXPECT_EQ(result.values, (Floats{7, 6, 9, 8}));
}

TEST_F(ManualSnippet, Layers) {
#include "layers_0.inc"
  EXPECT_EQ(result.values, (Floats{0, 2, 3, 4}));
}

TEST_F(ManualSnippet, Weights) {
#include "weights_0.inc"
  Matrix exact;
  matmul(a, b, exact.view());
  for (std::size_t i = 0; i < exact.values.size(); ++i) {
    EXPECT_NEAR(result.values[i], exact.values[i], 1e-5);
  }
}

TEST_F(ManualSnippet, Einsum) {
#include "einsum_0.inc"
  EXPECT_EQ(result.values, (Floats{8, 16, 2, 6}));
}

TEST_F(ManualSnippet, Plans) {
  const Options options;
  Matrix other;
  const View a2 = b, b2 = a, c2 = other.view();
#include "cpp_1.inc"
  EXPECT_EQ(other.values, (Floats{3, 4, 2, 4}));
}

TEST_F(ManualSnippet, ToBlas) {
  testing::internal::CaptureStderr();
  a = View(left.values.data(), {2, 2}, {0, 1});
#include "integrations_1.inc"
  EXPECT_NE(testing::internal::GetCapturedStderr(), "");
}

TEST_F(ManualSnippet, Queues) {
  Matrix x, y;
  const View square = x.view(), gram = y.view();
#include "queues_0.inc"
  EXPECT_EQ(result.values, (Floats{290, 654, 634, 1430}));
}

TEST_F(ManualSnippet, Sparse) {
  const std::int64_t rows = 2, cols = 2, entries = 2;
  const int row_starts[] = {0, 1, 2}, col_indices[] = {1, 0};
  const float values[] = {2, 3}, new_values[] = {1, 1};
  Matrix sums{{1, 1, 1, 1}};
  const View d = sums.view();
#include "sparse_0.inc"
  EXPECT_EQ(sums.values, (Floats{1, 10, 9, 1}));
  matmul(s, a, c);
  EXPECT_EQ(result.values, (Floats{3, 4, 1, 2}));
}

TEST_F(ManualSnippet, SparseResults) {
  const int row_starts[] = {0, 1, 2}, col_indices[] = {1, 0};
  const float values[] = {2, 3};
  const CsrView s{2, 2, 2, row_starts, col_indices, values};
  Floats found(2);
  const View scores(found.data(), {2});
#include "sparse-results_0.inc"
  EXPECT_EQ(result.values, (Floats{4, 0, 0, 9}));
  EXPECT_EQ(found, (Floats{2, 4}));
  squared.copy_values(scores);
  EXPECT_EQ(found, (Floats{6, 6}));
}

TEST_F(ManualSnippet, Tiles) {
  constexpr int k = 45, side = 16;
  const std::vector<bf16> twos(side * k, bf16(2)), threes(k * side, bf16(3));
  Floats sums(side * side);
  tiles::multiply(twos.data(), threes.data(), sums.data(), k);
  EXPECT_EQ(sums, Floats(side * side, 6 * k));
}

TEST_F(ManualVendor, Product) {
  try {
#include "integrations_2.inc"
  } catch (const Error& error) {
    if (error.kind() != Error::Kind::runtime) throw;
    GTEST_SKIP() << error.what();
  }
  EXPECT_EQ(result.values, product);
}

TEST(ManualGpu, Product) {
  if (device_count(Device::Kind::cuda) == 0) GTEST_SKIP() << "no GPU";
  const std::int64_t batch = 2, m = 1, n = 2, k = 2;
  Floats all{1, 2, 3, 4, 0, 1, 2, 0, 0, 0, 0, 0};
  const std::size_t bytes = all.size() * sizeof(float);
  void* const stream = nullptr;
  const Buffer memory = backend_for(Device::cuda()).allocate(bytes, Device::cuda(), stream);
  auto* const a_ptr = reinterpret_cast<float*>(memory.get());
  float *const b_ptr = a_ptr + 4, *const c_ptr = a_ptr + 8;
  matloom::transfer(a_ptr, all.data(), bytes, Device::cuda());
#include "gpu_0.inc"
  matloom::transfer(all.data(), a_ptr, bytes, gpu);
  EXPECT_EQ(Floats(all.begin() + 8, all.end()), (Floats{4, 1, 8, 3}));
}

TEST(ManualArrays, Product) {
#ifdef HAS_ARRAY_LIBRARIES
  const Kokkos::ScopeGuard kokkos;
  const double numbers[] = {1, 2, 3, 4, 5, 6};
  const ::cuda::std::mdspan mdspan(numbers, 2, 3);
  const Kokkos::View<double**, Kokkos::HostSpace> kokkos_view("b", 3, 2);
  Kokkos::deep_copy(kokkos_view, 1.0);
  Eigen::MatrixXd c = Eigen::MatrixXd::Zero(3, 3);
  const Eigen::SparseMatrix<double> eigen_sparse(3, 3);
#include "integrations_0.inc"
  EXPECT_EQ(c.sum(), 42);
  EXPECT_EQ(view.data, numbers);
#else
  GTEST_SKIP() << "needs cuda/std/mdspan, Kokkos and Eigen";
#endif
}

}  // namespace
}  // namespace matloom
