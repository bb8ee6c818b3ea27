// Runs a layer on ragged sizes and compares it with plain loops. The inputs are small whole
// numbers, so every engine must give exactly the same result.
#pragma once

#include <algorithm>
#include <cstdio>
#include <random>
#include <vector>

/// `Allocator` gives memory that both the host and `run` can use.
template <class Layer, template <class> class Allocator, class Run>
bool is_right_at(int m, int n, int k, Run run) {
  std::mt19937 generator(m + n + k);
  const auto random = [&]<class T>(T /*type*/, std::ptrdiff_t count) {
    std::vector<T, Allocator<T>> values(count);
    for (T& x : values) x = static_cast<T>(static_cast<int>(generator() % 9) - 4);
    return values;
  };
  using A = typename Layer::A;
  using B = typename Layer::B;
  using C = typename Layer::C;
  constexpr int guard = 64;  // elements after C, which must stay as they are
  constexpr C unwritten = -1;

  const auto a = random(A{}, m * k);
  const auto b = random(B{}, k * n);
  const auto bias = random(C{}, n);
  std::vector<C, Allocator<C>> c(m * n + guard, unwritten);
  Layer layer{m, n, k, a.data(), b.data(), bias.data(), c.data(), nullptr, nullptr};
  auto packed_a = random(A{}, layer.packed_a_size());
  auto packed_b = random(B{}, layer.packed_b_size());
  layer.packed_a = packed_a.data();
  layer.packed_b = packed_b.data();
  run(layer);

  std::vector<C> expected(c.size(), unwritten);
  for (int i = 0; i < m; ++i) {
    for (int j = 0; j < n; ++j) {
      C sum = bias[j];
      for (int p = 0; p < k; ++p)
        sum += static_cast<C>(a[i * k + p]) * static_cast<C>(b[p * n + j]);
      expected[i * n + j] = std::max<C>(sum, 0);
    }
  }
  return std::equal(c.begin(), c.end(), expected.begin());
}

template <class Layer, template <class> class Allocator = std::allocator, class Run>
bool check(const char* name, Run run) {
  constexpr int sizes[][3] = {{0, 3, 2},     {5, 0, 2},       {4, 7, 0},
                              {1, 2, 3},     {33, 1, 70},     {64, 128, 192},
                              {131, 67, 45}, {200, 157, 113}, {9, 300, 2051}};
  bool right = true;
  for (const auto& [m, n, k] : sizes) {
    if (is_right_at<Layer, Allocator>(m, n, k, run)) continue;
    std::printf("%s is WRONG at %d x %d x %d\n", name, m, n, k);
    right = false;
  }
  if (right) std::printf("%s is right\n", name);
  return right;
}
