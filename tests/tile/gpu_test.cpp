// Tiles in device code. Without a GPU all of these are skipped but `CudaHostCode`.
#include "gpu.hpp"

#include <gtest/gtest.h>

namespace matloom::test {
namespace {

class Gpu : public testing::Test {
  void SetUp() override {
    if (!gpu::present()) GTEST_SKIP() << "no GPU";
  }
};

void verify_in_each_memory(const Checks& checks) {
  for (const gpu::Memory memory : {gpu::Memory::global, gpu::Memory::shared}) {
    SCOPED_TRACE(memory == gpu::Memory::global ? "global memory" : "shared memory");
    gpu::memory = memory;
    verify(checks);
  }
}

TEST_F(Gpu, MultipliesInEveryNvidiaRow) { verify_in_each_memory(gpu::products()); }
TEST_F(Gpu, MultipliesInGridsAndChains) { verify_in_each_memory(gpu::compound_products()); }
TEST_F(Gpu, Converts) { verify_in_each_memory(gpu::conversions()); }
TEST_F(Gpu, FillsAppliesPacksAndAssigns) { verify_in_each_memory(gpu::elementwise()); }

// Every lane holds all of an emulated tile and stores all of it, which in shared memory
// compute-sanitizer would call a race.
TEST_F(Gpu, EmulatesOtherVendorsRows) {
  gpu::memory = gpu::Memory::global;
  verify(gpu::foreign_rows());
}

TEST_F(Gpu, AppliesOnceToEachElement) {
  EXPECT_EQ(gpu::visits_of_3_by_8(), 3 * 8);
  EXPECT_EQ(gpu::visits_of_16_by_16(), 16 * 16);
}

TEST_F(Gpu, SaysWhichRowsRunOnHardware) {
  const gpu::Hardware hardware = gpu::hardware();
  EXPECT_EQ(hardware.nvidia, gpu::has_mma());
  EXPECT_FALSE(hardware.amx);
  EXPECT_FALSE(hardware.xmx);
}

TEST_F(Gpu, RoundsEveryFloatToTf32AsTheInstructionDoes) {
  if (!gpu::has_mma()) GTEST_SKIP() << "cvt.rna needs sm_80";
  EXPECT_EQ(gpu::tf32_agreements(), std::uint64_t{1} << 32);
}

TEST(CudaHostCode, UsesTiles) { verify(gpu::host_rows()); }
TEST(CudaHostCode, AppliesAHostLambda) { EXPECT_EQ(gpu::sum_on_host(2), 2 * 3 * 5); }

}  // namespace
}  // namespace matloom::test
