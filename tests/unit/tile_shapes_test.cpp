// Which architectures a machine has and which of their rows run in hardware, for machines that the
// tests may not be running on.
#include "runtime/tile_shapes.hpp"

#include <gtest/gtest.h>

#include <string>

#include "core/fail.hpp"

namespace matloom::test {
namespace {

/// Each run of one architecture, with how many of its combinations are hardware.
std::string summary(const std::vector<TileShape>& shapes) {
  std::string all;
  for (auto x = shapes.begin(); x != shapes.end();) {
    const Arch arch = x->arch;
    int hardware = 0, count = 0;
    for (; x != shapes.end() && x->arch == arch; ++x, ++count) hardware += x->hardware ? 1 : 0;
    all += text(all.empty() ? "" : ", ", name_of(arch), " ", hardware, "/", count);
  }
  return all;
}

std::string with_gpus(std::vector<int> gpus) {
  return summary(shapes_on({.gpus = std::move(gpus)}));
}

TEST(TileShapes, NoEngine) {
  EXPECT_TRUE(shapes_on({}).empty());
  EXPECT_TRUE(shapes_on({.gpus = {61}}).empty());
}

TEST(TileShapes, AmxIsHardwareOnlyWithPermission) {
  EXPECT_EQ(summary(shapes_on({{.amx = true}, true})), "intel_cpu_spr 5/5");
  EXPECT_EQ(summary(shapes_on({{.amx = true}, false})), "intel_cpu_spr 0/5");
}

TEST(TileShapes, GraniteRapidsEmulatesF16) {
  const std::vector<TileShape> shapes = shapes_on({{.amx = true, .amx_fp16 = true}, true});
  EXPECT_EQ(summary(shapes), "intel_cpu_gnr 5/6");
  for (const TileShape& x : shapes) EXPECT_EQ(x.hardware, x.a != TileType::f16);
}

TEST(TileShapes, ArmIsEmulated) {
  EXPECT_EQ(summary(shapes_on({{.arm_i8mm = true}})), "arm_cpu_i8mm 0/3");
  EXPECT_EQ(summary(shapes_on({{.arm_bf16 = true}})), "arm_cpu_bf16 0/1");
  EXPECT_EQ(summary(shapes_on({{.arm_i8mm = true, .arm_bf16 = true}})),
            "arm_cpu_i8mm 0/3, arm_cpu_bf16 0/1");
}

TEST(TileShapes, AGpuIsTheNewestArchitectureNotAboveIt) {
  EXPECT_EQ(with_gpus({75}), "nvidia_gpu_sm_75 0/18");
  EXPECT_EQ(with_gpus({80}), "nvidia_gpu_sm_80 23/23");
  EXPECT_EQ(with_gpus({87}), "nvidia_gpu_sm_86 23/23");
  EXPECT_EQ(with_gpus({100}), "nvidia_gpu_sm_90 26/26");
}

TEST(TileShapes, EveryNvidiaArchitectureIsFoundByItsCapability) {
  constexpr std::string_view prefix = "nvidia_gpu_sm_";
  for (const std::string_view name : arch_names) {
    if (!name.starts_with(prefix)) continue;
    const int capability = std::stoi(std::string(name.substr(prefix.size())));
    EXPECT_EQ(name_of(shapes_on({.gpus = {capability}}).at(0).arch), name);
  }
}

TEST(TileShapes, SeveralEnginesAreListedOnceEach) {
  EXPECT_EQ(with_gpus({90, 90, 100}), "nvidia_gpu_sm_90 26/26");
  // The newer GPU runs the older one's shapes.
  EXPECT_EQ(with_gpus({75, 89, 75}), "nvidia_gpu_sm_75 18/18, nvidia_gpu_sm_89 23/23");
  EXPECT_EQ(summary(shapes_on({{.amx = true}, true, {90}})),
            "intel_cpu_spr 5/5, nvidia_gpu_sm_90 26/26");
}

TEST(TileShapes, AnotherArchitectureRunsOnTheEngineThatHasItsInstructions) {
  const Engines xeon{{.amx = true}, true}, ampere{.gpus = {80}}, both{{.amx = true}, true, {90}};
  EXPECT_EQ(summary(shapes_on(xeon, Arch::intel_cpu_gnr)), "intel_cpu_gnr 5/6");
  EXPECT_EQ(summary(shapes_on(xeon, Arch::nvidia_gpu_sm_80)), "nvidia_gpu_sm_80 0/23");
  EXPECT_EQ(summary(shapes_on(ampere, Arch::intel_cpu_spr)), "intel_cpu_spr 0/5");
  EXPECT_EQ(summary(shapes_on(ampere, Arch::nvidia_gpu_sm_70)), "nvidia_gpu_sm_70 12/12");
  EXPECT_EQ(summary(shapes_on(ampere, Arch::nvidia_gpu_sm_90)), "nvidia_gpu_sm_90 26/26");
  EXPECT_EQ(summary(shapes_on(both, Arch::intel_gpu_pvc)), "intel_gpu_pvc 0/7");
  EXPECT_EQ(summary(shapes_on(both, Arch::amd_gpu_gfx90a)), "amd_gpu_gfx90a 0/7");
}

TEST(TileShapes, AnAmdGpuRunsTheRowsThatItHasInstructionsFor) {
  EXPECT_EQ(summary(shapes_on({.amd_gpus = {0x90a, 0x942, 0x1151, 0x1100, 0x1201}})),
            "amd_gpu_gfx90a 7/7, amd_gpu_gfx942 9/9, amd_gpu_gfx11 6/6, amd_gpu_gfx12 6/6");
  EXPECT_TRUE(shapes_on({.amd_gpus = {0x908, 0x1030}}).empty());
  const auto gfx942_on = [](int chip) {
    return summary(shapes_on({.amd_gpus = {chip}}, Arch::amd_gpu_gfx942));
  };
  EXPECT_EQ(gfx942_on(0x90a), "amd_gpu_gfx942 7/9");   // all but tf32
  EXPECT_EQ(gfx942_on(0x1100), "amd_gpu_gfx942 3/9");  // nor f64, nor 32 × 32
  EXPECT_EQ(gfx942_on(0x1030), "amd_gpu_gfx942 0/9");
}

TEST(TileShapes, AnIntelGpuRunsTheRowsOfItsWidth) {
  EXPECT_EQ(summary(shapes_on({.intel_gpus = {1256, 1260, 2001}})),
            "intel_gpu_dg2_g11 6/6, intel_gpu_pvc 7/7");
  EXPECT_TRUE(shapes_on({.intel_gpus = {1200, 1261, 1271}}).empty());
  const Engines arc{.intel_gpus = {1255}};
  EXPECT_EQ(summary(shapes_on(arc, Arch::intel_gpu_dg2_g12)), "intel_gpu_dg2_g12 6/6");
  EXPECT_EQ(summary(shapes_on(arc, Arch::intel_gpu_pvc)), "intel_gpu_pvc 0/7");
  EXPECT_EQ(summary(shapes_on(arc, Arch::intel_cpu_gnr)), "intel_cpu_gnr 0/6");
}

TEST(TileShapes, AnEmulatedArchitectureIsNeverHardware) {
  EXPECT_EQ(summary(shapes_on({{.amx = true}, true}, emulated(Arch::intel_cpu_spr))),
            "intel_cpu_spr 0/5");
}

TEST(TileShapes, ThisMachineAgreesWithTheAnswerForEachOfItsArchitectures) {
  const std::vector<TileShape> shapes = tile_shapes();
  if (shapes.empty()) GTEST_SKIP() << "this machine has no matrix engine";
  std::string expected;
  for (std::size_t i = 0; i < shapes.size(); i += tile_shapes(shapes[i].arch).size()) {
    expected += text(i == 0 ? "" : ", ", summary(tile_shapes(shapes[i].arch)));
  }
  EXPECT_EQ(summary(shapes), expected);
}

}  // namespace
}  // namespace matloom::test
