// The matrix engine of gpu/device/engine.hpp on NVIDIA's tensor cores, from Ampere on.
//
// The engine's square is two `mma` instructions of 8 columns each. With g = lane / 4, t = lane % 4
// and K counted in words, each of them has:
//   a[i]    in row g + 8 * (i % 2), at K = t + 4 * (i / 2);
//   b[i]    in column g, at K = t + 4 * i;
//   sums[i] in row g + 8 * (i / 2) and column 2 * t + i % 2.
#pragma once

#include "matloom/tile/mma_instructions.hpp"

namespace matloom::gpu::cuda {

template <class T>
inline constexpr bool engine_has = has_engine;

template <class T, int WordDepth = 8>
struct Engine : EngineTypes<T, WordDepth> {
  using typename EngineTypes<T, WordDepth>::Word;
  using typename EngineTypes<T, WordDepth>::Sum;
  static constexpr int words = WordDepth / 2;
  static constexpr int sum_run = 2;

  template <bool IsA>
  static MATLOOM_INLINE Spot lane_spot() {
    return {lane_id() / 4, lane_id() % 4};
  }
  /// B's words for the first instruction come before those for the second.
  template <bool IsA>
  static MATLOOM_INLINE constexpr Spot word_spot(unsigned word) {
    return IsA ? Spot{word % 2 * 8, word / 2 * 4}
               : Spot{word / (words / 2) * 8, word % (words / 2) * 4};
  }
  static MATLOOM_INLINE SumCell lane_cell() { return {lane_id() / 4, thread_id() % 4 * 2}; }
  static MATLOOM_INLINE constexpr SumCell cell(unsigned i) {
    return {(i & 2) * 4, (i & 4) * 2 + (i & 1)};
  }

  template <int Use = 0>
  static MATLOOM_INLINE void multiply(Sum (&sums)[lane_sums], const Word (&a)[words],
                                      const Word (&b)[words]) {
#ifdef MATLOOM_TILES_ON_MMA
#pragma unroll
    for (int half = 0; half < ((Use & left_half) != 0 ? 1 : 2); ++half) {
      Sum* const to = sums + 4 * half;
      const Word* const columns = b + half * words / 2;
      if constexpr (sizeof(T) == 8) {
        detail::mma_f64<16, WordDepth>(to, a, columns);
      } else if constexpr (sizeof(T) == 1) {
        detail::mma_bytes<(Use & signed_a) != 0, (Use & signed_b) != 0>(to, a, columns);
      } else {
        detail::mma<std::conditional_t<sizeof(T) == 4, tf32, T>>(to, a, columns);
      }
    }
#endif
  }

  /// Stores the first `lines` rows of the square, each of whose 16 halves are neighbours and start
  /// on a multiple of 8 bytes; or if `Turned`, its columns. `own` is the place of the lane's first
  /// sum, and `stride` leads from line to line.
  template <bool Turned, class Half>
  static MATLOOM_INLINE void store_halves(Half* own, Index stride,
                                          const Pack<Half, lane_sums>& halves,
                                          int lines) requires(sizeof(Half) == 2) {
    auto pairs = detail::bit_cast<Pack<unsigned, 4>>(halves);
    const auto [row, col] = lane_cell();
    if constexpr (Turned) {
#pragma unroll
      for (unsigned& pair : pairs.at) {
        asm volatile("movmatrix.sync.aligned.m8n8.trans.b16 %0, %0;" : "+r"(pair));
      }
      own += (static_cast<int>(row) - static_cast<int>(col)) * (stride - 1);
    }
    const int line = static_cast<int>(row);
    store_line(own, pairs.at[0], pairs.at[Turned ? 1 : 2], line < lines);
    store_line(own + 8 * stride, pairs.at[Turned ? 2 : 1], pairs.at[3], line + 8 < lines);
  }

 private:
  /// Four lanes each have a pair of halves at `to` and one 8 further on. Neighbours trade one pair,
  /// so that a single store fills a whole 32-byte sector.
  template <class Half>
  static MATLOOM_INLINE void store_line(Half* to, unsigned left, unsigned right, bool exists) {
    const bool odd = thread_id() % 2 != 0;
    const unsigned other = shuffle_xor(odd ? left : right, 1);
    if (exists) {
      *reinterpret_cast<uint2*>(to + (odd ? 6 : 0)) = {odd ? other : left, odd ? right : other};
    }
  }
};

/// Loads a fragment of halves or bytes with one `ldmatrix`, for which lane 8 * i + r names the 16
/// bytes of row r in word i. It cannot transpose bytes.
template <class Engine, class T, bool IsA>
struct MatrixLoads {
  using Fragment = std::uint32_t[4];
  static constexpr int accesses = 1;
  static constexpr int lines_across = 8;

  static MATLOOM_INLINE Spot lane_spot(bool across) {
    const Spot word = Engine::template word_spot<IsA>(lane_id() / 8);
    const unsigned k = word.k * Engine::word_elements;
    return across ? Spot{word.line, k + lane_id() % 8} : Spot{word.line + lane_id() % 8, k};
  }
  static MATLOOM_INLINE constexpr Spot spot(int /*access*/) { return {0, 0}; }

  template <class Address>
  static MATLOOM_INLINE void load(Fragment& fragment, bool across, Address address,
                                  bool /*both_halves*/ = true) {
#ifdef MATLOOM_TILES_ON_MMA
    detail::load_matrices<4>(fragment, address(0), across);
#endif
  }
};

template <class Engine, class T, bool IsA>
using FragmentLoads =
    std::conditional_t<sizeof(T) < 4, MatrixLoads<Engine, T, IsA>, ElementLoads<Engine, T, IsA>>;

}  // namespace matloom::gpu::cuda
