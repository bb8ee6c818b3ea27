// The generic checks on the tiles of Intel's CPUs. They run on AMX where there is one.
#include <gtest/gtest.h>

#include "rows.hpp"

namespace matloom::test {
namespace {

template <class T, class S, int... sizes>
using P = TileParams<Arch::intel_cpu_gnr, T, T, S, S, sizes...>;
using Halves = P<bf16, float>;
using Square = P<bf16, float, 13, 13, 13>;
using Bytes = P<std::int8_t, std::int32_t, 13, 13, 13>;

TEST(AmxTiles, MultiplyInEveryRow) { verify(every_product<OnHost, Family::amx>()); }

TEST(AmxTiles, MultiplyInGridsAndChains) {
  verify(checks_of<OnHost, GridProduct<Halves, 2, 2, 1>, GridProduct<Bytes, 3, 2, 2>,
                   ChainedProduct<Square>, ChainedProduct<P<f16, float, 13, 13, 13>>>());
}

TEST(AmxTiles, Convert) {
  verify(checks_of<OnHost, Conversion<Square::B, Square::C>, Conversion<Bytes::A, Square::C>,
                   Conversion<Square::C, Bytes::C>, Conversion<Bytes::C, Bytes::B>,
                   Conversion<Halves::A, TileGrid<Halves::C, 1, 2>>,
                   Conversion<TileGrid<Halves::C, 2, 1>, Halves::B>>());
}

TEST(AmxTiles, FillApplyPackAndAssign) {
  verify(checks_of<OnHost, Elementwise<Halves::A>, Elementwise<Halves::B>, Elementwise<Square::A>,
                   Elementwise<Bytes::B>, Elementwise<TileGrid<Bytes::C, 1, 2>>>());
}

}  // namespace
}  // namespace matloom::test
