// The matrix engine of gpu/device/engine.hpp on Intel's XMX, and on AMX. The engine's square is
// several instructions, and a lane's fragments and sums are its shares of those, one after another.
#pragma once

#include "target/xmx.hpp"

namespace matloom::gpu::MATLOOM_TARGET {

/// No engine has f64, and those of 8 lanes have no tf32.
template <class T>
inline constexpr bool engine_has = has_engine &&
                                   (sizeof(T) < 4 || (sizeof(T) == 4 && subgroup_lanes == 16));

template <class T, int WordDepth = 8>
struct Engine : EngineTypes<T, WordDepth> {
  using typename EngineTypes<T, WordDepth>::Word;
  using typename EngineTypes<T, WordDepth>::Sum;
  static constexpr int words = engine_side * WordDepth / subgroup_lanes;
  static constexpr int sum_run = 1;

  static MATLOOM_INLINE SumCell lane_cell() {
    const auto [row, col] = xmx::lane_place<T, xmx::use::accumulator>();
    return {row, col};
  }
  static MATLOOM_INLINE SumCell cell(unsigned i) {
    const auto [row, col] = xmx::place<T, xmx::use::accumulator>(i % xmx::rows);
    const unsigned part = i / xmx::rows;
    return {part % down * xmx::rows + row, part / down * xmx::cols + col};
  }

  template <int Use = 0>
  static MATLOOM_INLINE void multiply(Sum (&sums)[lane_sums], const Word (&a)[words],
                                      const Word (&b)[words]) {
    using A = std::conditional_t<(Use & signed_a) != 0, std::int8_t, T>;
    using B = std::conditional_t<(Use & signed_b) != 0, std::int8_t, T>;
    MATLOOM_UNROLL_ENGINE
    for (int part = 0; part < down * across; ++part) {
      xmx::multiply<A, B>(sums + part * xmx::rows, a + part % down * (words / down),
                          b + part / down * (words / across));
    }
  }

 private:
  static constexpr int down = engine_side / xmx::rows;
  static constexpr int across = engine_side / xmx::cols;
};

/// The two halves in a word of A's fragment may lie in different rows, which `ElementLoads` cannot
/// express.
template <class Engine, class T, bool IsA>
struct FragmentLoads {
  using Fragment = typename ElementLoads<Engine, T, IsA>::Fragment;

  static MATLOOM_INLINE Spot lane_spot(bool /*across*/) {
    return as_spot(xmx::lane_place<T, use>());
  }
  static MATLOOM_INLINE Spot spot(unsigned access) {
    constexpr unsigned share = xmx::share<T, use>;
    const Spot own = as_spot(xmx::place<T, use>(access * run % share));
    return {access * run / share * (IsA ? xmx::rows : xmx::cols) + own.line, own.k};
  }

  template <class Address>
  static MATLOOM_INLINE void load(Fragment& fragment, bool /*across*/, Address address) {
    constexpr int bytes = run * sizeof(T);
    constexpr int per_word = 4 / bytes;
    using Stored = std::conditional_t<sizeof(T) == 4, T, xmx::Bits<bytes>>;
    MATLOOM_UNROLL_ENGINE
    for (int i = 0; i < Engine::words * per_word; ++i) {
      const Stored x = *reinterpret_cast<const Stored*>(address(i));
      if (i % per_word == 0) {
        fragment[i / per_word] = x;
      } else if constexpr (per_word > 1) {
        fragment[i / per_word] |= std::uint32_t{x} << i % per_word * 8 * bytes;
      }
    }
  }

 private:
  static constexpr xmx::use use = IsA ? xmx::use::a : xmx::use::b;
  /// Only bytes always lie along K in memory.
  static constexpr int run = sizeof(T) == 1 ? xmx::run<T, use> : 1;

  static MATLOOM_INLINE Spot as_spot(xmx::Place x) {
    return IsA ? Spot{x.row, x.col} : Spot{x.col, x.row};
  }
};

}  // namespace matloom::gpu::MATLOOM_TARGET
