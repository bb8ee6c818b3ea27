// The kernel for a B so small that it stays in registers while the rows of A pass by. K is a
// constant, so a row is K multiply-adds and a store, on the narrowest vector that holds it. Terms
// are added in the same order as in the tile kernel, so the bits are the same.
#pragma once

#include "cpu/kernels/arithmetic.hpp"

namespace matloom::cpu {
namespace {

/// Rows that are computed together, so that their chains overlap and a small square A needs no
/// loop.
constexpr int rows_together(int k, int components) {
  return k > 1 && k * components <= 8 ? k : 4 / components;
}

/// A row is `Used` bytes; or, if `Masked`, up to that many.
template <class WideMath, int Used, bool Masked, int K>
void small_kernel(const Tile& t) {
  using Simd = typename WideMath::Simd::template Width<(Used <= 16 ? 16 : Used <= 32 ? 32 : 64)>;
  using Math = typename WideMath::template On<Simd>;
  using V = typename Math::V;

  constexpr int together = rows_together(K, Math::components);

  const typename Math::Finish finish(t.conjugate_a, t.conjugate_b);
  const auto mask = Simd::mask(t.cols * Math::word_bytes);
  const auto read = [&](const std::byte* from) MATLOOM_LAMBDA {
    if constexpr (Masked) return as<V>(Simd::load(from, mask));
    return as<V>(load_prefix<Simd::bytes, Used>(from));
  };
  const auto write = [&](std::byte* to, V value) MATLOOM_LAMBDA {
    if constexpr (Masked) return Simd::store(to, as<Bits<Simd::bytes>>(value), mask);
    store_prefix<Simd::bytes, Used>(to, as<Bits<Simd::bytes>>(value));
  };

  const std::byte* a = t.a;
  const std::byte* b = t.b;
  std::byte* c = t.c;
  const Index a_row = t.a_row;
  const Index b_row = t.b_step;
  const Index c_row = t.c_row;
  V right[K][1];
  const auto multiply = [&]<int Rows>(V(&results)[Rows]) MATLOOM_LAMBDA {
    const std::byte* rows[Rows];
    MATLOOM_UNROLL
    for (auto& row : rows) row = step_on(a, a_row);
    Sums<Math, Rows, 1> sums;
    MATLOOM_UNROLL
    for (int k = 0; k < K; ++k) {
      MATLOOM_UNROLL
      for (int i = 0; i < Rows; ++i)
        sums.mad_word(i, rows[i] + k * Index{Math::word_bytes}, right[k]);
    }
    sums.finish(finish, results);
  };

  const int groups = is_plain(t.scaling) ? t.rows / together : 0;
  const int singles = t.rows - groups * together;
  const Index a_gap = t.outer.a - t.rows * a_row;
  const Index b_gap = t.outer.b - K * b_row;
  const Index c_gap = t.outer.c - t.rows * c_row;
  const auto run = [&](int group_count, int single_count) MATLOOM_LAMBDA {
    for (Index item = t.outer.count; item > 0; --item, a += a_gap, b += b_gap, c += c_gap) {
      MATLOOM_UNROLL
      for (auto& row : right) row[0] = read(step_on(b, b_row));
      for (int group = group_count; group > 0; --group) {
        constexpr int at_once = together > 4 ? (together + 1) / 2 : together;
        V results[at_once];
        multiply(results);
        MATLOOM_UNROLL
        for (V value : results) write(step_on(c, c_row), value);
        if constexpr (at_once < together) {
          V more[together - at_once];
          multiply(more);
          MATLOOM_UNROLL
          for (V value : more) write(step_on(c, c_row), value);
        }
      }
      for (int single = single_count; single > 0; --single) {
        V result[1];
        multiply(result);
        apply<Math>(result, t.scaling, [&](int) MATLOOM_LAMBDA { return read(c); });
        write(step_on(c, c_row), result[0]);
      }
    }
  };
  K <= 5 && groups == 1 && singles == 0 ? run(1, 0) : run(groups, singles);
}

/// With cheap masks one kernel serves each vector width; without, each N has its own.
template <class Math>
struct SmallShapes {
  static constexpr int most_k = Math::Simd::registers / 2 / Math::components;

  struct Table {
    Kernel kernels[lanes_of<Math>][most_k] = {};
    constexpr Table() {
      for_constants<lanes_of<Math> * most_k>([&](auto i) {
        constexpr int used = (i / most_k + 1) * Math::word_bytes;
        constexpr bool masked =
            Math::Simd::cheap_masks && used != 16 && used != 32 && used != 64 && used != 8;
        constexpr int width = !masked ? used : used <= 16 ? 16 : used <= 32 ? 32 : 64;
        kernels[i / most_k][i % most_k] = small_kernel<Math, width, masked, i % most_k + 1>;
      });
    }
  };

  static Kernel find(int n, int k) {
    static constexpr Table table;
    return table.kernels[n - 1][k - 1];
  }

  static constexpr void add_to(Format& format) {
    format.small_k = most_k;
    format.small = find;
  }
};

}  // namespace
}  // namespace matloom::cpu
