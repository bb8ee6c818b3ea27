// The kernel for a B so small that it stays in registers while the rows of A pass by. N and K are
// constants, so a row is K multiply-adds and a store, on the narrowest vector that holds it. The
// chains are the tile kernel's, and so are the bits.
#pragma once

#include "cpu/kernels/arithmetic.hpp"

namespace matloom::cpu {
namespace {

template <class WideMath, int Cols, int K>
void small_kernel(const Tile& t) {
  constexpr int used = Cols * WideMath::word_bytes;
  using Simd = typename WideMath::Simd::template Width<(used <= 16 ? 16 : used <= 32 ? 32 : 64)>;
  using Math = typename WideMath::template On<Simd>;
  using V = typename Math::V;
  const auto read = [](const std::byte* from) { return as<V>(Simd::template load_first<used>(from)); };
  const typename Math::Finish finish(t.conjugate_a, t.conjugate_b);
  // C's stores could alias `t`, as far as the compiler knows.
  const Tile tile = t;

  const auto run = [&](auto write) __attribute__((always_inline)) {
    const std::byte* first_a = tile.a;
    const std::byte* b = tile.b;
    std::byte* first_c = tile.c;
    for (Index item = tile.count; item > 0; --item) {
      V right[K];
      MATLOOM_UNROLL for (int k = 0; k < K; ++k) right[k] = read(b + k * tile.b_step);
      const std::byte* a = first_a;
      std::byte* c = first_c;
      int rows = tile.rows;
      do {
        typename Math::Sum sum{};
        MATLOOM_UNROLL for (int k = 0; k < K; ++k) {
          sum = Math::mad(Math::broadcast(a + k * Index{Math::word_bytes}), right[k], sum);
        }
        write(c, finish(sum));
        a += tile.a_row;
        c += tile.c_row;
      } while (--rows > 0);
      first_a += tile.a_next;
      b += tile.b_next;
      first_c += tile.c_next;
    }
  };
  const auto overwrite = [](std::byte* to, V value) {
    Simd::template store_first<used>(to, as<Bits<Simd::bytes>>(value));
  };
  if (t.scaling.unit_alpha && t.scaling.update == Scaling::Update::overwrite) return run(overwrite);
  run([&](std::byte* c, V value) {
    V row[1] = {value};
    update<Math>(row, tile.scaling, [&](int) { return read(c); }, [&](int, V x) { overwrite(c, x); });
  });
}

template <class Math>
struct SmallShapes {
  static constexpr int most = max_small_size / Math::registers_per_sum;
  static constexpr int cols = lanes_of<Math> < most ? lanes_of<Math> : most;

  struct Table {
    Kernel kernels[cols][most] = {};
    constexpr Table() {
      for_constants<cols * most>([&](auto i) {
        kernels[i / most][i % most] = small_kernel<Math, i / most + 1, i % most + 1>;
      });
    }
  };

  static Kernel find(int n, int k) {
    static constexpr Table table;
    return table.kernels[n - 1][k - 1];
  }

  static constexpr void add_to(Format& format) {
    format.small_cols = cols;
    format.small_k = most;
    format.small = find;
  }
};

}  // namespace
}  // namespace matloom::cpu
