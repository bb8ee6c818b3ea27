// A combination of the table as a type: it is checked while compiling, and names its tiles.
#pragma once

#include "matloom/tile/queries.hpp"
#include "matloom/tile/tile.hpp"

namespace matloom {
namespace detail {

/// Stops the compiler with the first thing that is wrong.
template <TileMatch match>
struct CheckedMatch {
  static_assert(match != TileMatch::nothing,
                "matloom: this architecture does not multiply these types of A and B");
  static_assert(match != TileMatch::operands,
                "matloom: this architecture does not sum these A and B in these types of C and D");
  static_assert(match != TileMatch::sums,
                "matloom: this architecture has no tile with this M for these types");
  static_assert(match != TileMatch::m,
                "matloom: this architecture has no tile with this N for these types and this M");
  static_assert(match != TileMatch::n,
                "matloom: this architecture has no tile with this K for these types, M and N");
};

inline constexpr int default_size = -1;

}  // namespace detail

/// The tiles for D = A·B + C. Without sizes it has the architecture's default shape for the types.
template <Arch TheArch, class TA, class TB, class TC, class TD = TC,
          int SizeM = detail::default_size, int SizeN = detail::default_size,
          int SizeK = detail::default_size>
struct TileParams {
 private:
  static constexpr bool defaulted = SizeK == detail::default_size;
  static_assert(!defaulted || SizeM == detail::default_size,
                "matloom: give all of M, N and K, or none of them");
  static constexpr detail::TileLookup found =
      detail::look_up(TheArch, detail::tile_type<TA>, detail::tile_type<TB>, detail::tile_type<TC>,
                      detail::tile_type<TD>, SizeM, SizeN, SizeK);
  static constexpr bool takes_default = defaulted && found.match == detail::TileMatch::sums;
  // NOLINTNEXTLINE(bugprone-sizeof-expression): asking for its size instantiates the checks
  static_assert(sizeof(detail::CheckedMatch < takes_default ? detail::TileMatch::k
                                                            : found.match >) > 0);

 public:
  static constexpr Arch arch = TheArch;
  static constexpr int M = defaulted ? found.default_size.m : SizeM;
  static constexpr int N = defaulted ? found.default_size.n : SizeN;
  static constexpr int K = defaulted ? found.default_size.k : SizeK;

  using A = Tile<arch, TA, Use::a, M, K>;
  using B = Tile<arch, TB, Use::b, K, N>;
  using C = Tile<arch, TC, Use::accumulator, M, N>;
  using D = Tile<arch, TD, Use::accumulator, M, N>;

  /// Whether `mad`, called from here, runs on a matrix engine and is not emulated.
  MATLOOM_HOST_DEVICE static bool on_hardware() {
    [[maybe_unused]] constexpr detail::TileEngine engine = found.engine;
#if defined(MATLOOM_TILES_ON_MMA)
    return engine == detail::TileEngine::mma;
#elif defined(__SYCL_DEVICE_ONLY__)
    return detail::through_joint_matrix(engine);
#elif defined(MATLOOM_TILES_IN_DEVICE_CODE)
    return engine == detail::TileEngine::amd &&
           detail::amd::has_instruction(detail::amd::compiled_family, detail::tile_type<TA>, M);
#else
    return engine == detail::TileEngine::amx && detail::tiles_may_use_amx();
#endif
  }

#if defined(SYCL_LANGUAGE_VERSION)
  /// Whether a kernel on `device` runs `mad` on a matrix engine. If not, SYCL refuses a kernel with
  /// the tiles of an architecture of Intel's, unless that is `emulated`.
  static bool on_hardware(const sycl::device& device) {
    using detail::tile_type, detail::TileEngine;
    constexpr int padded_k = A::packed_size / M;
    return (found.engine == TileEngine::amx || found.engine == TileEngine::joint_matrix) &&
           detail::device_multiplies(device, tile_type<TA>, tile_type<TB>, tile_type<TC>,
                                     {M, N, padded_k});
  }
#endif
};

}  // namespace matloom
