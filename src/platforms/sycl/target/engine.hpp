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

  static MATLOOM_INLINE SumCell lane_cell() { return {0, 0}; }
  static MATLOOM_INLINE SumCell cell(unsigned i) {
    xmx::Place places[xmx::rows];
    xmx::find_places<T, xmx::use::accumulator>(places);
    const unsigned part = i / xmx::rows;
    return {part % down * xmx::rows + places[i % xmx::rows].row,
            part / down * xmx::cols + places[i % xmx::rows].col};
  }

  template <int Use = 0>
  static MATLOOM_INLINE void multiply(Sum (&sums)[lane_sums], const Word (&a)[words],
                                      const Word (&b)[words]) {
    using A = std::conditional_t<(Use & signed_a) != 0, std::int8_t, T>;
    using B = std::conditional_t<(Use & signed_b) != 0, std::int8_t, T>;
    MATLOOM_XMX_UNROLL
    for (int part = 0; part < down * across; ++part) {
      xmx::multiply<A, B>(sums + part * xmx::rows, a + part % down * (words / down),
                          b + part / down * (words / across));
    }
  }

 private:
  static constexpr int down = engine_side / xmx::rows;
  static constexpr int across = engine_side / xmx::cols;
};

/// Loads each element from where the instruction says that it belongs. An access is the number of
/// any element of the fragment, line after line.
template <class Engine, class T, bool IsA>
struct FragmentLoads {
  using Fragment = typename ElementLoads<Engine, T, IsA>::Fragment;

  static MATLOOM_INLINE Spot lane_spot(bool /*across*/) { return {0, 0}; }
  static MATLOOM_INLINE Spot spot(unsigned access) {
    return {access / Engine::depth, access % Engine::depth};
  }

  template <class Address>
  static MATLOOM_INLINE void load(Fragment& fragment, bool /*across*/, Address address) {
    constexpr xmx::use use = IsA ? xmx::use::a : xmx::use::b;
    constexpr int share = xmx::share<T, use>;
    constexpr int per_word = Engine::word_elements;
    xmx::Place places[share];
    xmx::find_places<T, use>(places);
    MATLOOM_XMX_UNROLL
    for (int i = 0; i < Engine::words * per_word; ++i) {
      const auto [row, col] = places[i % share];
      const unsigned line = IsA ? i / share * xmx::rows + row : i / share * xmx::cols + col;
      using Stored = std::conditional_t<sizeof(T) == 2, std::uint16_t, T>;
      const Stored x = *reinterpret_cast<const Stored*>(
          address(static_cast<int>(line * Engine::depth + (IsA ? col : row))));
      if (i % per_word == 0) {
        fragment[i / per_word] = x;
      } else if constexpr (per_word > 1) {
        fragment[i / per_word] |= std::uint32_t{x} << i % per_word * 8 * sizeof(T);
      }
    }
  }
};

}  // namespace matloom::gpu::MATLOOM_TARGET
