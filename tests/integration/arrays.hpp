// Fills and checks other libraries' matrices through their own indexing, never through a view.
#pragma once

#include <gtest/gtest.h>

#include <matloom/matloom.hpp>

#include "support/refusal.hpp"

namespace matloom::test {

inline constexpr int m = 3;
inline constexpr int n = 5;
inline constexpr int k = 4;

constexpr int a_at(int i, int l) { return 7 * i - 2 * l + 1; }
constexpr int b_at(int l, int j) { return 3 * l * l - j; }
constexpr int c_at(int i, int j) {
  int sum = 0;
  for (int l = 0; l < k; ++l) sum += a_at(i, l) * b_at(l, j);
  return sum;
}

template <class Matrix>
void fill(Matrix&& x, int rows, int cols, int (*value)(int, int)) {
  using T = std::remove_cvref_t<decltype(x(0, 0))>;
  for (int i = 0; i < rows; ++i) {
    for (int j = 0; j < cols; ++j) x(i, j) = static_cast<T>(static_cast<float>(value(i, j)));
  }
}

template <class Matrix>
testing::AssertionResult holds_product(const Matrix& c) {
  using T = std::remove_cvref_t<decltype(c(0, 0))>;
  for (int i = 0; i < m; ++i) {
    for (int j = 0; j < n; ++j) {
      if (c(i, j) == static_cast<T>(static_cast<float>(c_at(i, j)))) continue;
      return testing::AssertionFailure() << "C is wrong at " << i << ", " << j;
    }
  }
  return testing::AssertionSuccess();
}

/// For matrices of m x k, k x n and m x n.
template <class A, class B, class C>
testing::AssertionResult multiplies(A&& a, B&& b, C&& c) {
  fill(a, m, k, a_at);
  fill(b, k, n, b_at);
  fill(c, m, n, [](int, int) { return -999; });
  matmul(a, b, c);
  return holds_product(c);
}

}  // namespace matloom::test
