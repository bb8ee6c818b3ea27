// Tiles in SYCL kernels. Those of `joint_matrix` are skipped on a device without a matrix engine.
#include "sycl.hpp"

#include <gtest/gtest.h>

namespace matloom::test {
namespace {

class Sycl : public testing::Test {
  void SetUp() override {
    if (!on_sycl::present()) GTEST_SKIP() << "no SYCL device";
  }
};

class JointMatrix : public testing::Test {
  void SetUp() override {
    if (!on_sycl::present() || on_sycl::joint_products().empty()) GTEST_SKIP() << "no engine";
  }
};

TEST_F(Sycl, EmulatesTiles) { verify(on_sycl::emulated_rows()); }
TEST_F(Sycl, AppliesOnceToEachElement) { EXPECT_EQ(on_sycl::emulated_visits(), 3 * 8); }

TEST_F(Sycl, SaysWhichRowsRunOnHardware) {
  const on_sycl::Hardware hardware = on_sycl::hardware();
  EXPECT_TRUE(hardware.intel);
  EXPECT_FALSE(hardware.emulated);
  EXPECT_FALSE(hardware.nvidia);
}

TEST_F(JointMatrix, Multiplies) { verify(on_sycl::joint_products()); }
TEST_F(JointMatrix, Converts) { verify(on_sycl::joint_conversions()); }

TEST_F(JointMatrix, FillsAppliesPacksAndAssigns) {
  const Checks checks = on_sycl::joint_elementwise();
  if (checks.empty()) GTEST_SKIP() << "the engine lacks these shapes";
  verify(checks);
  EXPECT_EQ(on_sycl::joint_visits(), 3 * 16);
}

}  // namespace
}  // namespace matloom::test
