// AMD's tiles as one chip runs them, against models of its instructions.
#include "amd.hpp"

#include <gtest/gtest.h>

namespace matloom::test {
namespace {

TEST(AmdTiles, MultiplyInEveryRow) { verify(amd::modelled_products()); }
TEST(AmdTiles, ChainConvertApplyAndPack) { verify(amd::modelled_other_operations()); }
TEST(AmdTiles, EmulateOtherVendorsRows) { verify(amd::modelled_foreign_rows()); }

TEST(AmdTiles, ApplyOnceToEachElement) {
  EXPECT_EQ(amd::visits_of_16_by_16(), 16 * 16);
  EXPECT_EQ(amd::visits_of_2_by_4(), 2 * 4);
}

TEST(AmdTiles, SayWhichRowsRunOnHardware) {
  EXPECT_EQ(amd::on_hardware(), amd::chip() == "gfx90a"   ? "f16 f64 32x32 "
                                : amd::chip() == "gfx942" ? "f16 tf32 f64 32x32 "
                                                          : "f16 ");
}

}  // namespace
}  // namespace matloom::test
