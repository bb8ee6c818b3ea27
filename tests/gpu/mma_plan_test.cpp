// The mma route's choices. It reads no element, so the operands here have no memory.
#include <gtest/gtest.h>

#include "gpu/planner.hpp"
#include "gpus.hpp"

namespace matloom::gpu {
namespace {

using enum DType;

constexpr Force by_mma{Force::Route::mma};

Operand array(DType type, const Dims& shape, Index skip = 0) {
  alignas(64) static std::byte memory[3][128];
  static int next = 0;
  return {memory[next++ % 3] + skip * size_of(type), type, shape, detail::row_major_strides(shape),
          Device::cuda()};
}

Problem product(const Operand& a, const Operand& b, DType c, const Options& options = {}) {
  return make_problem(a, b, array(c, result_shape(a.shape, b.shape)), options);
}

Problem product(DType type, Index m, Index n, Index k, const Options& options = {}) {
  return product(array(type, {m, k}), array(type, {k, n}), type, options);
}

MmaArguments plan(const Problem& p, Force force = by_mma) {
  return std::get<MmaArguments>(make_plan(p, a100, force).multiply);
}

Index blocks(const MmaArguments& x) {
  return x.tiles_down * x.tiles_across * x.problem.parts.count * x.problem.batch.count();
}

TEST(MmaPlan, WideFormatsNeedFastF64AndAllNeedAmpere) {
  for (const DType format : {f32, f64, c64, c128}) {
    EXPECT_TRUE(mma_has(format, Precision::full, a100));
    EXPECT_FALSE(mma_has(format, Precision::full, desktop));
  }
  for (const DType format : {f16, bf16, u8}) {
    EXPECT_TRUE(mma_has(format, Precision::full, desktop));
    EXPECT_FALSE(mma_has(format, Precision::full, turing));
  }
  EXPECT_TRUE(mma_has(f32, Precision::tf32, desktop));
  for (const DType format : {u16, u32, u64}) EXPECT_FALSE(mma_has(format, Precision::full, a100));
}

TEST(MmaPlan, FollowsEachInputsLayout) {
  const MmaArguments plain = plan(product(f64, 100, 200, 300));
  EXPECT_TRUE(plain.chunks && !plain.a.across && plain.b.across);
  const MmaArguments turned =
      plan(product(transposed(array(f64, {300, 100})), transposed(array(f64, {200, 300})), f64));
  EXPECT_TRUE(turned.chunks && turned.a.across && !turned.b.across);
}

TEST(MmaPlan, ReadsMisalignedWideInputsInPlace) {
  const Plan plan = make_plan(product(f32, 200, 57, 113), a100, by_mma);
  EXPECT_FALSE(plan.copy_a || plan.copy_b);
  EXPECT_FALSE(std::get<MmaArguments>(plan.multiply).chunks);
}

TEST(MmaPlan, NeverCopiesAChunkThatCrossesAWideInputsEdge) {
  Operand a = array(f32, {64, 64});
  a.shape[1] = 62;
  EXPECT_FALSE(plan(product(a, array(f32, {62, 64}), f32)).chunks);
}

TEST(MmaPlan, RepacksBytesThatRunAcrossButNotHalves) {
  const Plan bytes = make_plan(product(i8, 128, 256, 64), a100, by_mma);
  EXPECT_TRUE(!bytes.copy_a && bytes.copy_b);
  const Plan halves = make_plan(product(bf16, 128, 256, 64), a100, by_mma);
  EXPECT_FALSE(halves.copy_a || halves.copy_b);
}

TEST(MmaPlan, RepacksBytesWhoseLastChunkMayLeaveTheirAllocation) {
  Operand a = array(i8, {64, 80});
  a.shape[1] = 68;
  EXPECT_TRUE(make_plan(product(a, array(i8, {68, 64}), i32), a100, by_mma).copy_a);
}

TEST(MmaPlan, ReadsSkewedHalvesInPlace) {
  const Plan plan = make_plan(product(bf16, 201, 192, 113), a100, {});
  EXPECT_FALSE(plan.copy_a || plan.copy_b);
  const auto& x = std::get<MmaArguments>(plan.multiply);
  EXPECT_TRUE(x.a.skewed && !x.b.skewed);
  EXPECT_EQ(x.halves.a.tail, 201 * 113 * 2 - 2);
  EXPECT_EQ(x.halves.a.tail_bytes, 2);
  EXPECT_EQ(x.halves.b.tail_bytes, 0);
  EXPECT_NE(describe(x).find("skewed rows in one input"), std::string::npos);
}

TEST(MmaPlan, RepacksSkewedHalvesThatManyTilesRead) {
  const Problem p = product(bf16, 9001, 301, 4001);
  const Plan plan = make_plan(p, a100, {});
  EXPECT_TRUE(!plan.copy_a && plan.copy_b);
  EXPECT_FALSE(make_plan(p, a100, by_mma).copy_b);
}

TEST(MmaPlan, GivesHalvesATileThatSuitsTheirShape) {
  const auto tile = [](Index m, Index n, Index k) {
    const MmaTile& chosen = half_mma_tiles[plan(product(bf16, m, n, k)).tile];
    return std::pair(chosen.rows, chosen.cols);
  };
  EXPECT_EQ(tile(4001, 4001, 4001), std::pair(128, 128));
  EXPECT_EQ(tile(21, 90001, 1001), std::pair(32, 128));
  EXPECT_EQ(tile(90001, 21, 1001), std::pair(128, 32));
  EXPECT_EQ(tile(201, 201, 101), std::pair(32, 32));
}

TEST(MmaPlan, KeepsTheSignOfEachInput) {
  const MmaArguments x = plan(product(array(u8, {64, 96}), array(i8, {96, 80}), i32));
  EXPECT_TRUE(!x.a.is_signed && x.b.is_signed);
}

TEST(MmaPlan, StoresRunsOnlyWhereAllAreAlignedAndWhole) {
  EXPECT_TRUE(plan(product(f32, 64, 64, 40)).c.in_runs);
  EXPECT_FALSE(plan(product(f32, 64, 62, 40)).c.in_runs);
  const Problem shifted =
      make_problem(array(f32, {64, 40}), array(f32, {40, 64}), array(f32, {64, 64}, 1), {});
  EXPECT_FALSE(plan(shifted).c.in_runs);
  EXPECT_EQ(plan(product(f16, 64, 64, 40)).c.type, MmaOutput::Type::halves);
  EXPECT_EQ(plan(product(i8, 64, 64, 48)).c.type, MmaOutput::Type::other);
}

TEST(MmaPlan, FillsTheGpuByTilesOrParts) {
  for (const Index side : {64, 100, 256, 384, 500, 1024, 2000}) {
    EXPECT_GE(4 * blocks(plan(product(f64, side, side, 8192))), 3 * a100.multiprocessors) << side;
  }
  const MmaArguments large = plan(product(f32, 8192, 8192, 8192));
  EXPECT_EQ(large.tile, 0);
  EXPECT_EQ(large.problem.parts.count, 1);
}

TEST(MmaPlan, KeepsKWholeForABatchInvariantSum) {
  const Problem p = product(f32, 64, 64, 8192, {.batch_invariant = true});
  EXPECT_EQ(plan(p).problem.parts.count, 1);
  EXPECT_EQ(plan(p, {Force::Route::mma, -1, 4}).problem.parts.count, 1);
}

TEST(MmaPlan, EveryTileFitsTheGpuAtEveryWidth) {
  for (const int lanes : {8, 16, 32, 64}) {
    const Gpu gpu{40, lanes, max_shared_bytes, true, true};
    for (const DType type : {bf16, f32, f64, c64, c128}) {
      for (int tile = -1; tile < 5; ++tile) {
        const MmaArguments x =
            plan_mma(product(type, 4096, 4096, 4096), gpu, {Force::Route::mma, tile});
        EXPECT_LE(x.shared_bytes, gpu.shared_bytes) << describe(x);
      }
    }
  }
}

TEST(MmaPlan, ObeysForce) {
  for (int tile = 0; tile < 8; ++tile) {
    const MmaArguments x = plan(product(f64, 300, 200, 1000), {Force::Route::mma, tile, 3});
    EXPECT_EQ(x.tile, tile % real_mma_tiles.size());
    EXPECT_EQ(x.problem.parts.count, 3);
  }
}

}  // namespace
}  // namespace matloom::gpu
