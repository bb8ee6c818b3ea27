// The register-tile kernel: words of A are broadcast against vectors of B, and each element of the
// tile is one chain of multiply-adds in the order of K. The chain is the same for every tile shape,
// so how a product is cut into tiles never changes its bits.
#pragma once

#include "cpu/kernels/arithmetic.hpp"

namespace matloom::cpu {
namespace {

enum class Variant {
  full,     ///< any strides, whole vectors
  partial,  ///< any strides; the last vector of each row is not whole
  main,     ///< whole vectors, constant strides along K, unrolled, and fetches `Tile::ahead`
};

/// See `Format::has_halves`.
template <class Math>
inline constexpr bool has_halves = requires {
  Math::broadcast_half;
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

  constexpr bool fetches = Math::group == 1 || has_halves<Math>;
  constexpr bool crowded = Rows > 4 || Math::Simd::registers > 16;
  for_each_tile<crowded>(t, [&](auto* a, auto* b, std::byte* c) MATLOOM_LAMBDA {
    Sums<Math, Rows, Vectors> sums;
    const auto step = [&]() MATLOOM_LAMBDA {
      V right[Vectors];
      MATLOOM_UNROLL
      for (int v = 0; v < Vectors; ++v) {
        // Grouped words are always packed, and panels are padded.
        right[v] = Math::group > 1 ? access.read_padded(b, v) : access.read(b, v);
      }
      MATLOOM_UNROLL
      for (int i = 0; i < Rows; ++i) sums.mad_word(i, a + i * a_row, right);
      a += a_step;
      b += b_step;
    };

    Index steps = has_halves<Math> && t.odd_k ? t.k - 1 : t.k;
    if constexpr (Kind == Variant::main) {
      // One cache line for every two steps is a little less than memory can deliver.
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
    } else if (fetches && (t.a_ahead | t.b_ahead) != 0) {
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
    if constexpr (has_halves<Math>) {
      if (t.odd_k) {
        V right[Vectors];
        MATLOOM_UNROLL
        for (int v = 0; v < Vectors; ++v) right[v] = access.read_padded(b, v);
        MATLOOM_UNROLL
        for (int i = 0; i < Rows; ++i)
          sums.mad(
              i, [&](int) MATLOOM_LAMBDA { return Math::broadcast_half(a + i * a_row); }, right);
      }
    }

    V results[Rows * Vectors];
    sums.finish({t.conjugate_a, t.conjugate_b}, results);
    if (Math::group == 4 && t.corrected) {
      MATLOOM_UNROLL
      for (int i = 0; i < Rows * Vectors; ++i) {
        results[i] -= access.read_padded(b, i % Vectors);
      }
    }
    if constexpr (has_halves<Math>) {
      if (t.narrows)
        return Math::template write_halves<Vectors, Kind == Variant::partial>(results, t.cols, c,
                                                                              t.c_row);
    }
    access.update(results, t.scaling, c, t.c_row);
  });
}

/// The kernel for tiles of one row, with A's `K` words kept in registers. It needs so few
/// instructions for each cache line of B that the core can wait for many of them at once.
template <class Math, int Vectors, int K>
void row_kernel(const Tile& t) {
  using V = typename Math::V;
  const RowAccess<Math, Vectors, false> access(t.cols);
  V left[K];
  MATLOOM_UNROLL
  for (int k = 0; k < K; ++k) left[k] = Math::broadcast(t.a + k * t.a_step, 0);
  const Index b_step = t.b_step;
  const Repeat next = t.inner;
  const Scaling scaling = t.scaling;
  const std::byte* b = t.b;
  std::byte* c = t.c;
  for (Index count = next.count; count > 0; --count, b += next.b, c += next.c) {
    V sums[Vectors] = {};
    MATLOOM_UNROLL
    for (int k = 0; k < K; ++k) {
      MATLOOM_UNROLL
      for (int v = 0; v < Vectors; ++v)
        sums[v] = Math::mad(left[k], access.read(b + k * b_step, v), sums[v], 0);
    }
    access.update(sums, scaling, c, 0);
  }
}

/// Each row costs a general register for its offset, and x86 has sixteen.
inline constexpr int max_tile_rows = 8;

/// The tile shapes that fit the registers, and their kernels.
template <class Math>
struct TileShapes {
  using Simd = typename Math::Simd;
  static constexpr int sums = Simd::sum_registers / Math::components;
  static constexpr int main_width = Simd::registers == 16 ? 2 : Math::components == 1 ? 4 : 3;
  /// Whether to build the kernels that only add speed.
  static constexpr bool tuned = Simd::tuned && (std::is_same_v<Math, Plain<Simd, float>> ||
                                                std::is_same_v<Math, Plain<Simd, double>>);
  /// A fused multiply-add needs no register for its product, which leaves one for a third vector.
  static constexpr int widest = tuned && main_width == 2 ? 3 : main_width;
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
    format.tile_vectors = main_width;
    format.tile = find;
    format.has_halves = has_halves<Math>;
    format.main_tile = tile_kernel<Math, rows_for(main_width), main_width, Variant::main>;
    // The hardware prefetcher follows a dozen rows. Rows a whole page apart share a set of the L1
    // cache, which has eight ways on most CPUs with sixteen registers.
    constexpr int stream_depth = Simd::registers == 16 ? 8 : 12;
    format.stream_depth = stream_depth;
    if constexpr (tuned) format.row_tile = row_kernel<Math, main_width, stream_depth>;
  }
};

}  // namespace
}  // namespace matloom::cpu
