// Blocks of dot products, with vectors along K. Where C has too few columns to fill a vector and
// A's rows are consecutive, this reads A as fast as memory gives it.
#pragma once

#include "cpu/kernels/tile.hpp"

namespace matloom::cpu {
namespace {

/// Adds up a vector's words by folding it in halves. The total is the first word of the 16-byte
/// result.
template <int WordBytes, class V>
MATLOOM_INLINE auto add_words(V x) {
  if constexpr (sizeof(V) > 16) {
    return add_words<WordBytes>(low_half(x) + high_half(x));
  } else {
    if constexpr (WordBytes <= 8) x += as<V>(swap_neighbours(as<Vector<std::uint64_t, 16>>(x)));
    if constexpr (WordBytes <= 4) x += swap_neighbours(x);
    return x;
  }
}

/// If it `Widens`, A holds floats where `Math` has doubles.
template <class Math, int Rows, int Cols, bool Widens>
void dot_kernel(const Tile& t) {
  using Simd = typename Math::Simd;
  using V = typename Math::V;

  using Narrow = typename Math::template On<typename Simd::template Width<16>>;
  using Word = typename Narrow::V;
  constexpr int word_bytes = Math::word_bytes;
  const Index bytes = t.k * word_bytes - (has_halves<Math> && t.odd_k ? word_bytes / 2 : 0);
  const Index whole = bytes & -Simd::bytes;
  const auto rest = static_cast<int>(bytes - whole);
  const Index a_row = t.a_row;
  const Index b_col = t.b_step;

  Sums<Math, Rows, Cols> sums;
  constexpr int a_ratio = Widens ? 2 : 1;
  const auto step = [&](Index at, auto read_a, auto read_b) MATLOOM_LAMBDA {
    V right[Cols];
    MATLOOM_UNROLL
    for (int j = 0; j < Cols; ++j) right[j] = read_b(t.b + j * b_col + at);
    MATLOOM_UNROLL
    for (int i = 0; i < Rows; ++i) {
      const V words = read_a(t.a + i * a_row + at / a_ratio);
      sums.mad(
          i, [words](int component) MATLOOM_LAMBDA { return Math::left(words, component); }, right);
    }
  };
  const auto whole_of_a = [](const std::byte* from) MATLOOM_LAMBDA {
    if constexpr (Widens)
      return Simd::to_doubles(load<Vector<float, Simd::bytes / 2>>(from));
    else
      return load<V>(from);
  };
  const Index a_ahead = t.a_ahead;
  for (Index at = 0; at < whole; at += Simd::bytes) {
    if (a_ahead != 0) {
      MATLOOM_UNROLL
      for (int i = 0; i < Rows; ++i) fetch(t.a + a_ahead + i * a_row + at / a_ratio);
    }
    step(at, whole_of_a, [](const std::byte* from) { return load<V>(from); });
  }
  if constexpr (has_halves<Math>) {
    const auto rest_of = [rest](const std::byte* from) MATLOOM_LAMBDA {
      return as<V>(Simd::template load_bytes<Simd::bytes>(from, rest));
    };
    if (rest > 0) step(whole, rest_of, rest_of);
  } else if (rest > 0) {
    const auto mask = Simd::mask(rest), a_mask = Simd::mask(rest / a_ratio);
    const auto rest_of_a = [&](const std::byte* from) MATLOOM_LAMBDA {
      const auto bits = Simd::load(from, a_mask);
      if constexpr (Widens)
        return Simd::to_doubles(low_half(as<Vector<float, Simd::bytes>>(bits)));
      else
        return as<V>(bits);
    };
    step(whole, rest_of_a, [&](const std::byte* from) { return as<V>(Simd::load(from, mask)); });
  }

  V lanes[Rows * Cols];
  sums.finish({t.conjugate_a, t.conjugate_b}, lanes);
  Word results[Rows * Cols];
  MATLOOM_UNROLL
  for (int i = 0; i < Rows * Cols; ++i) results[i] = add_words<word_bytes>(lanes[i]);
  const auto at = [c = t.c, c_row = t.c_row](int i) {
    return c + i / Cols * c_row + i % Cols * Index{word_bytes};
  };
  apply<Narrow>(results, t.scaling,
                [&](int i) { return as<Word>(load_prefix<16, word_bytes>(at(i))); });
  MATLOOM_UNROLL
  for (int i = 0; i < Rows * Cols; ++i)
    store_prefix<16, word_bytes>(at(i), as<Bits<16>>(results[i]));
}

/// Blocks have a power of two of rows: the others would add code and no speed.
template <class Math, bool Widens = false>
struct DotShapes {
  static constexpr int sums = Math::Simd::registers / 2 / Math::components;
  static constexpr int rows_for(int cols) {
    int rows = 8;
    while (rows > 1 && rows * cols > sums) rows /= 2;
    return rows;
  }

  struct Table {
    Kernel kernels[max_dot_cols][4] = {};
    constexpr Table() {
      for_constants<max_dot_cols>([&](auto j) {
        constexpr int cols = j + 1;
        for_constants<__builtin_ctz(rows_for(cols)) + 1>(
            [&](auto log) { kernels[j][log] = dot_kernel<Math, 1 << log, cols, Widens>; });
      });
    }
  };

  static Kernel find(int rows, int cols) {
    static constexpr Table table;
    return table.kernels[cols - 1][__builtin_ctz(rows)];
  }

  static constexpr void add_to(Format& format) {
    for (int j = 0; j < max_dot_cols; ++j) format.dot_rows[j] = rows_for(j + 1);
    format.dots = find;
  }
};

}  // namespace
}  // namespace matloom::cpu
