// Random products in random layouts, and their exact results: both kernels promise the bits of one
// chain of fused multiply-adds in rising K.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <random>
#include <vector>

#include "core/problem.hpp"

namespace matloom::gpu {

using Random = std::mt19937_64;

inline Index draw(Random& random, Index least, Index most) {
  return least + static_cast<Index>(random() % static_cast<std::uint64_t>(most - least + 1));
}

inline bool one_in(Random& random, Index count) { return draw(random, 1, count) == 1; }

/// Two batch axes and a matrix of random numbers, with NaN around them and in their gaps.
template <class T>
struct Tensor {
  static constexpr Index guard = 16;
  Dims shape;
  Dims strides{0, 0, 0, 0};
  Index start = guard;
  std::vector<T> memory;

  Tensor(const Dims& extents, bool input, Random& random) : shape(extents) {
    int order[] = {3, 2, 1, 0};
    if (one_in(random, 3)) std::swap(order[0], order[1]);
    if (one_in(random, 6)) std::swap(order[draw(random, 0, 3)], order[draw(random, 0, 3)]);
    const bool dense = one_in(random, 2);
    if (one_in(random, 3)) start += draw(random, 1, 3);
    const Index offset = start;
    Index span = !dense && one_in(random, 5) ? 2 : 1;
    for (const int axis : order) {
      if (input && one_in(random, axis < 2 ? 6 : 30)) continue;
      strides[axis] = !dense && one_in(random, 8) ? -span : span;
      const Index extent = std::max<Index>(shape[axis], 1);
      if (strides[axis] < 0) start += span * (extent - 1);
      span = span * extent + (!dense && one_in(random, 3) ? draw(random, 1, 4) : 0);
    }
    memory.assign(offset + span + guard, std::numeric_limits<T>::quiet_NaN());
    std::uniform_real_distribution<T> value(-1, 1);
    for_each([&](Index x, Index y, Index i, Index j) { at(x, y, i, j) = value(random); });
  }

  template <class Visit>
  void for_each(Visit visit) const {
    for (Index x = 0; x < shape[0]; ++x) {
      for (Index y = 0; y < shape[1]; ++y) {
        for (Index i = 0; i < shape[2]; ++i) {
          for (Index j = 0; j < shape[3]; ++j) visit(x, y, i, j);
        }
      }
    }
  }

  T& at(Index x, Index y, Index i, Index j) {
    return memory[start + x * strides[0] + y * strides[1] + i * strides[2] + j * strides[3]];
  }

  /// The view of `memory`, or of a copy of it at `base`.
  [[nodiscard]] Output view(T* base, Device device = {}) const {
    return {base + start, dtype_of<T>, shape, strides, device};
  }
  Output view() { return view(memory.data()); }

  void poison() { std::ranges::fill(memory, std::numeric_limits<T>::quiet_NaN()); }

  [[nodiscard]] bool same_bits(const Tensor& other) const {
    return std::memcmp(memory.data(), other.memory.data(), memory.size() * sizeof(T)) == 0;
  }
};

struct Sizes {
  Index outer;
  Index inner;
  Index m;
  Index n;
  Index k;
};

/// Batches of small matrices, long matrices, and ones of several tiles, of a few boxes each.
inline Sizes draw_sizes(Random& random) {
  const auto side = [&] {
    return one_in(random, 3) ? Index{1} << draw(random, 0, 4) : draw(random, 1, 18);
  };
  Sizes s{one_in(random, 3) ? draw(random, 2, 3) : 1, draw(random, 1, 2), side(), side(), side()};
  switch (draw(random, 0, 9)) {
    case 0: s.m = draw(random, 33, 900); break;
    case 1: s.n = draw(random, 33, 900); break;
    case 2:
      s = {1, s.inner, draw(random, 20, 140), draw(random, 20, 140), draw(random, 1, 40)};
      break;
    case 3: s.k = draw(random, 19, 90); break;
    case 4: s.n = s.m; [[fallthrough]];
    default: s.inner = draw(random, 2, 12000 / (s.m * s.k + s.k * s.n + s.m * s.n));
  }
  if (one_in(random, 30)) s.k = 0;
  if (one_in(random, 5)) std::swap(s.outer, s.inner);
  return s;
}

template <class T>
struct Example {
  Tensor<T> a;
  Tensor<T> b;
  Tensor<T> c;
  Tensor<T> expected;
  T alpha;
  T beta;
  Options options;

  Example(const Sizes& s, Random& random)
      : a({s.outer, s.inner, s.m, s.k}, true, random),
        b({s.outer, s.inner, s.k, s.n}, true, random),
        c({s.outer, s.inner, s.m, s.n}, false, random),
        expected(c),
        alpha(one_in(random, 15) ? 0 : T{1.3F}),
        beta(one_in(random, 2) ? 0 : T{-0.7F}),
        options{.alpha = alpha, .beta = beta, .batch_invariant = true} {
    if (s.m == s.n) options.triangle = static_cast<Triangle>(draw(random, 0, 2));
    if (alpha == 0) a.poison();
    if (beta == 0) c.poison();
    expected = c;
    c.for_each([&](Index x, Index y, Index i, Index j) {
      if (options.triangle == Triangle::lower && j > i) return;
      if (options.triangle == Triangle::upper && j < i) return;
      T& element = expected.at(x, y, i, j);
      if (alpha == 0 || s.k == 0) {
        element = beta == 0 ? 0 : beta * element;
        return;
      }
      T sum = 0;
      for (Index k = 0; k < s.k; ++k) sum = std::fma(a.at(x, y, i, k), b.at(x, y, k, j), sum);
      element = beta == 0 ? alpha * sum : std::fma(beta, element, alpha * sum);
    });
  }
};

}  // namespace matloom::gpu
