// The register-tile kernel: words of A are broadcast against vectors of B, and each element of the
// tile is one chain of multiply-adds in the order of K. The chain is the same for every tile shape,
// so how a product is cut into tiles never changes its bits.
#pragma once

#include "cpu/kernels/arithmetic.hpp"

namespace matloom::cpu {
namespace {

enum class Variant {
  full,     ///< any strides, whole vectors
  partial,  ///< any strides; the last vector of each row is masked
  main,     ///< whole vectors, constant strides along K, unrolled, and fetches `Tile::ahead`
};

template <class Math, int Rows, int Vectors, Variant Kind>
void tile_kernel(const Tile& t) {
  using V = typename Math::V;
  constexpr Index vector_bytes = Math::Simd::bytes;
  const RowAccess<Math, Vectors, Kind == Variant::partial> access(t.cols);
  const Index a_row = t.a_row;
  const Index a_step = Kind == Variant::main ? Math::word_bytes : t.a_step;
  const Index b_step = Kind == Variant::main ? Vectors * vector_bytes : t.b_step;
  const std::byte* const* ahead = t.ahead;
  Index ahead_left = t.ahead_count;

  for_each_tile(t, [&](const std::byte* a, const std::byte* b, std::byte* c) MATLOOM_LAMBDA {
    Sums<Math, Rows, Vectors> sums;
    const auto step = [&]() MATLOOM_LAMBDA {
      V right[Vectors];
      MATLOOM_UNROLL
      for (int v = 0; v < Vectors; ++v) {
        // Grouped words are always packed, and panels are padded.
        right[v] = Math::group > 1 ? load<V>(b + v * vector_bytes) : access.read(b, v);
      }
      MATLOOM_UNROLL
      for (int i = 0; i < Rows; ++i) sums.mad_word(i, a + i * a_row, right);
      a += a_step;
      b += b_step;
    };

    Index steps = t.k;
    if constexpr (Kind == Variant::main) {
      // A line every other step stays below what memory can deliver.
      const Index fetching = least(steps / 4, ahead_left);
      ahead_left -= fetching;
      steps -= 4 * fetching;
      for (const auto* const last = ahead + fetching; ahead != last; ++ahead) {
        MATLOOM_UNROLL
        for (int u = 0; u < 4; ++u) {
          if (u % 2 == 0) fetch(*ahead + u / 2 * Index{cache_line});
          step();
        }
      }
      const std::byte* const last = b + steps / 4 * 4 * b_step;
      while (b != last) {  // NOLINT(bugprone-infinite-loop): `step` moves on
        MATLOOM_UNROLL
        for (int u = 0; u < 4; ++u) step();
      }
      steps %= 4;
    } else if (Math::group == 1 && (t.a_ahead | t.b_ahead) != 0) {
      constexpr Index line_steps = cache_line / Math::word_bytes;
      const Index b_ahead = t.b_ahead;
      while (steps > 0) {
        const std::byte* row = a + t.a_ahead;
        MATLOOM_UNROLL
        for (int i = 0; i < Rows; ++i) fetch(step_on(row, a_row));
        Index left = least(steps, line_steps);
        steps -= left;
        MATLOOM_ROLLED
        for (; left > 0; --left) {
          MATLOOM_UNROLL
          for (Index at = 0; at < Vectors * vector_bytes; at += cache_line) fetch(b + b_ahead + at);
          step();
        }
      }
    }
    MATLOOM_ROLLED
    for (; steps > 0; --steps) step();

    V results[Rows * Vectors];
    sums.finish({t.conjugate_a, t.conjugate_b}, results);
    if (Math::group == 4 && t.biased) {
      MATLOOM_UNROLL
      for (int i = 0; i < Rows * Vectors; ++i) {
        results[i] -= load<V>(b + i % Vectors * vector_bytes);
      }
    }
    access.update(results, t.scaling, c, t.c_row);
  });
}

/// Each row costs a general register for its offset, and x86 has sixteen.
inline constexpr int max_tile_rows = 8;

/// The tile shapes that fit the registers, and their kernels.
template <class Math>
struct TileShapes {
  static constexpr int sums = Math::Simd::sum_registers / Math::parts;
  static constexpr int widest = Math::Simd::registers == 16 ? 2 : Math::parts == 1 ? 4 : 3;
  static constexpr int rows_for(int vectors) {
    return sums / vectors < max_tile_rows ? sums / vectors : max_tile_rows;
  }

  struct Table {
    Kernel kernels[widest][max_tile_rows][2] = {};
    constexpr Table() {
      for_constants<widest>([&](auto v) {
        constexpr int vectors = v + 1;
        for_constants<rows_for(vectors)>([&](auto i) {
          kernels[v][i][0] = tile_kernel<Math, i + 1, vectors, Variant::full>;
          kernels[v][i][1] = tile_kernel<Math, i + 1, vectors, Variant::partial>;
        });
      });
    }
  };

  static Kernel find(int rows, int cols) {
    static constexpr Table table;
    return table.kernels[(cols - 1) / lanes_of<Math>][rows - 1][cols % lanes_of<Math> != 0 ? 1 : 0];
  }

  static constexpr void add_to(Format& format) {
    for (int v = 0; v < widest; ++v) format.tile_rows[v] = rows_for(v + 1);
    format.tile_vectors = widest;
    format.tile = find;
    format.main_tile = tile_kernel<Math, rows_for(widest), widest, Variant::main>;
  }
};

}  // namespace
}  // namespace matloom::cpu
