// The rows that no CPU runs in hardware, emulated on the host.
#include <gtest/gtest.h>

#include <bit>
#include <cmath>
#include <limits>

#include "nvidia_checks.hpp"
#include "rows.hpp"

namespace matloom::test {
namespace {

TEST(EmulatedTiles, MultiplyInEveryNvidiaRow) { verify(every_product<OnHost, Family::nvidia>()); }
TEST(EmulatedTiles, MultiplyInEveryAmdRow) { verify(every_product<OnHost, Family::amd>()); }
TEST(EmulatedTiles, MultiplyInEveryOtherRow) { verify(every_product<OnHost, Family::others>()); }
TEST(EmulatedTiles, MultiplyInGridsAndChains) { verify(nvidia::compound_products<OnHost>()); }
TEST(EmulatedTiles, Convert) { verify(nvidia::conversions<OnHost>()); }

TEST(EmulatedTiles, FillApplyPackAndAssign) {
  using namespace nvidia;
  verify(elementwise_on<OnHost, A<bf16, 8, 16>, ColumnMajor<B<tf32, 8, 16>>, Sum<i32, 8, 32>,
                        TileGrid<A<double, 8, 4>, 2, 3>>());
}

TEST(EmulatedTiles, SayThatTheyAreEmulated) {
  EXPECT_FALSE((nvidia::P<bf16, float>::on_hardware()));
  EXPECT_FALSE((TileParams<Arch::intel_gpu_pvc, bf16, bf16, float>::on_hardware()));
  EXPECT_FALSE((TileParams<Arch::intel_cpu_gnr, f16, f16, float>::on_hardware()));
}

TEST(RoundToTf32, RoundsToNearestWithTiesAwayFromZero) {
  static_assert(round_to_tf32(1 + 0x1p-11F) == 1 + 0x1p-10F);
  constexpr float infinity = std::numeric_limits<float>::infinity();
  constexpr float cases[][2] = {{0, 0},
                                {1 + 0x1p-10F, 1 + 0x1p-10F},
                                {1 + 0x1p-11F - 0x1p-23F, 1},
                                {1 + 0x1p-11F, 1 + 0x1p-10F},
                                {1 + 0x3p-11F, 1 + 0x1p-9F},
                                {2 - 0x1p-23F, 2},
                                {0x1p-137F, 0x1p-136F},
                                {0x1p-138F, 0},
                                {std::numeric_limits<float>::max(), infinity},
                                {infinity, infinity}};
  const auto bits = [](float x) { return std::bit_cast<std::uint32_t>(x); };
  for (const auto& [value, expected] : cases) {
    EXPECT_EQ(bits(round_to_tf32(value)), bits(expected)) << value;
    EXPECT_EQ(bits(round_to_tf32(-value)), bits(-expected)) << -value;
  }
}

TEST(RoundToTf32, KeepsEveryNan) {
  for (const std::uint32_t nan : {0x7f800001U, 0x7fc00000U, 0x7fffffffU, 0xffffffffU}) {
    EXPECT_TRUE(std::isnan(round_to_tf32(std::bit_cast<float>(nan)))) << nan;
  }
}

}  // namespace
}  // namespace matloom::test
