// The GPU planner's choices. It reads no element, so the operands here have no memory.
#include "gpu/planner.hpp"

#include <gtest/gtest.h>

#include <random>
#include <set>

#include "core/fail.hpp"
#include "gpus.hpp"

namespace matloom::gpu {
namespace {

using enum DType;

constexpr Gpu gpu{132, 32};

Operand array(DType type, const Dims& shape, Index skip = 0) {
  alignas(64) static std::byte memory[128];
  return {memory + skip * size_of(type), type, shape, detail::row_major_strides(shape),
          Device::cuda()};
}

Problem product(const Operand& a, const Operand& b, const Options& options = {}) {
  return make_problem(a, b, array(a.dtype, result_shape(a.shape, b.shape)), options);
}

constexpr Force by_small{Force::Route::small};

SmallArguments small(const Problem& p, const Gpu& on = gpu, const Force& force = {}) {
  return std::get<SmallArguments>(make_plan(p, on, force).multiply);
}

GeneralArguments general(const Problem& p, Force force = Force{}) {
  return std::get<GeneralArguments>(make_plan(p, gpu, force).multiply);
}

bool moves_chunks(const SmallArguments& x) {
  return x.a.moves != Moves::elements && x.b.moves != Moves::elements &&
         x.c.moves != Moves::elements;
}

TEST(GpuPlanner, EveryDenseSmallBatchMovesInChunks) {
  constexpr Index count = 1000003;
  for (Index i = 0; i < Index{16} * 16 * 16 * 8; ++i) {
    const Index m = i % 16 + 1;
    const Index n = i / 16 % 16 + 1;
    const Index k = i / 256 % 16 + 1;
    const DType type = (i & 4096) != 0 ? f32 : f64;
    const SmallArguments x = small(product(
        (i & 8192) != 0 ? array(type, {count, m, k}) : transposed(array(type, {count, k, m})),
        (i & 16384) != 0 ? array(type, {count, k, n}) : transposed(array(type, {count, n, k}))));
    ASSERT_TRUE(moves_chunks(x)) << describe(x);
    ASSERT_EQ(x.walk.count() * x.box.items - x.shortfall, count) << i;
  }
}

TEST(GpuPlanner, AMisalignedBatchStillMovesInChunks) {
  EXPECT_TRUE(
      moves_chunks(small(product(array(f32, {9999, 3, 3}, 1), array(f32, {9999, 3, 5}, 3)))));
}

TEST(GpuPlanner, PadsOnlyWhereThreadsWouldShareABank) {
  const auto pitch = [](Index side) {
    return small(product(array(f32, {99999, side, side}), array(f32, {99999, side, side}, 4)))
        .a.item;
  };
  EXPECT_EQ(pitch(3), 3 * 3 * 4);
  EXPECT_EQ(pitch(4), 4 * 4 * 4 + chunk_bytes);
}

TEST(GpuPlanner, AFoldedBatchIsCutAgain) {
  const SmallArguments rows = small(product(array(f32, {1000000, 3, 3}), array(f32, {3, 3})));
  EXPECT_EQ(rows.cut, Cut::rows);
  EXPECT_EQ(rows.walk.count() * rows.box.rows - rows.shortfall, 3000000);
  EXPECT_TRUE(moves_chunks(rows));
  const SmallArguments cols = small(product(array(f64, {4, 3}), array(f64, {3, 1000001})));
  EXPECT_EQ(cols.cut, Cut::cols);
  EXPECT_TRUE(moves_chunks(cols));
}

TEST(GpuPlanner, BoxesFollowALongBatchAxis) {
  const SmallArguments x =
      small(product(array(f32, {50000, 1, 4, 4}), array(f32, {50000, 3, 4, 4})));
  EXPECT_EQ(x.cut_axis, 1);
  EXPECT_GT(x.box.items, 3);
}

TEST(GpuPlanner, ASmallJobIsSpreadOverTheGpu) {
  EXPECT_GE(small(product(array(f32, {264, 16, 16}), array(f32, {264, 16, 15}))).walk.count(), 132);
}

TEST(GpuPlanner, EveryTypeHasTheSmallRoute) {
  for (int i = 0; i < dtype_count; ++i) {
    const auto type = static_cast<DType>(i);
    for (const Index side : {2, 4, 7, 16, 24}) {
      const Problem p = product(array(type, {99999, side, side}),
                                array(type, {99999, side, side}, 16 / size_of(type)));
      const SmallArguments x = small(p, h100, side > 16 ? by_small : Force{});
      EXPECT_TRUE(moves_chunks(x) && !x.a.stalls && !x.b.stalls) << describe(p);
    }
  }
}

TEST(GpuPlanner, SmallMatricesUseTensorCoresWhereTheyMay) {
  const auto by_subgroup = [](DType type, Index side, const Gpu& on, const Options& options = {}) {
    const Operand x = array(type, {9999, side, side});
    return small(product(x, x, options), on, by_small).tile.is_for_subgroup();
  };
  for (const DType type : {DType::bf16, f32, f64}) {
    EXPECT_TRUE(by_subgroup(type, 24, h100));
    EXPECT_FALSE(by_subgroup(type, 4, h100));
    EXPECT_FALSE(by_subgroup(type, 24, gpu));
    EXPECT_FALSE(by_subgroup(type, 24, h100, {.batch_invariant = true}));
  }
  EXPECT_FALSE(by_subgroup(f32, 24, desktop));
}

TEST(GpuPlanner, MiddleSizedHalvesAreStagedOnlyToSaveARepack) {
  const auto plan = [](DType type, Index n, Index k) {
    return plan_small(product(array(type, {999, 200, k}), array(type, {999, k, n})), h100, {});
  };
  EXPECT_EQ(plan(DType::bf16, 57, 113).value().cut, Cut::rows);
  EXPECT_FALSE(plan(DType::bf16, 56, 112));
  EXPECT_FALSE(plan(DType::bf16, 57, 1113));
  EXPECT_FALSE(plan(f32, 57, 113));
}

TEST(GpuPlanner, LanesAvoidRowsThatShareBanks) {
  const auto group_step = [](Index side) {
    const Operand x = array(DType::f16, {999, side, side});
    return small(product(x, x), h100, by_small).row_spread.within;
  };
  EXPECT_EQ(group_step(24), 1);
  EXPECT_EQ(group_step(63), 4);
}

TEST(GpuPlanner, ALongKIsStagedOnlyInALongBatch) {
  const auto plan = [](Index count) {
    return plan_small(product(array(f32, {count, 4, 500}), array(f32, {count, 500, 3})), gpu, {});
  };
  EXPECT_TRUE(plan(9999));
  EXPECT_FALSE(plan(9));
}

TEST(GpuPlanner, TakesTheRouteWithTheLeastEstimate) {
  using enum Force::Route;
  std::mt19937 random(3);
  const auto size = [&] { return static_cast<Index>(17 + random() % (8U << random() % 10)); };
  std::set<std::size_t> winners;
  for (int i = 0; i < 1000; ++i) {
    const DType type = i % 2 == 0 ? DType::bf16 : f32;
    const Index items = i % 3 == 0 ? 200 : 1;
    const Index k = size();
    const Problem p = product(array(type, {items, size(), k}), array(type, {items, k, size()}));
    const Plan chosen = make_plan(p, h100, {});
    winners.insert(chosen.multiply.index());
    for (const Force::Route route : {Force::Route::small, skinny, mma, native}) {
      const Plan forced = make_plan(p, h100, {route});
      // Unless it is forced, the mma route may repack an input.
      if (std::holds_alternative<GeneralArguments>(forced.multiply) ||
          (route == mma &&
           (mma_gains_by_copy(input_a(p), p.n, h100) || mma_gains_by_copy(input_b(p), p.m, h100))))
        continue;
      ASSERT_LE(chosen.cycles, forced.cycles) << describe(p);
    }
  }
  EXPECT_EQ(winners.size(), 4U);
}

TEST(GpuPlanner, ACopyCountsAgainstARoute) {
  const auto plan = [](Index side) {
    return make_plan(product(array(DType::bf16, {side, side}), array(DType::bf16, {side, side}, 8)),
                     h100, {});
  };
  EXPECT_TRUE(std::holds_alternative<Native>(plan(296).multiply));
  EXPECT_TRUE(std::holds_alternative<MmaArguments>(plan(299).multiply));
  EXPECT_TRUE(std::holds_alternative<Native>(plan(2999).multiply));
}

TEST(GpuPlanner, TheGeneralKernelFillsTheGpu) {
  constexpr Force force{Force::Route::general};
  const auto plan = [&](Index side, Index k, const Options& options = {}) {
    return general(product(array(c64, {side, k}), array(c64, {k, side}, 1), options), force);
  };
  EXPECT_EQ(plan(4, 9).tile, 1);
  EXPECT_GE(plan(64, 999999).tiles, gpu.multiprocessors);
  EXPECT_EQ(plan(64, 999999, {.batch_invariant = true}).tiles, 1);
  EXPECT_EQ(plan(4096, 9999).problem.parts.count, 1);
}

TEST(GpuPlanner, WideTilesNeedEnoughWork) {
  EXPECT_EQ(general(product(array(f32, {4096, 99}), array(f32, {99, 4000}))).tile, wide_tile);
  EXPECT_EQ(general(product(array(f32, {512, 99}), array(f32, {99, 500}))).tile, narrow_tile);
  EXPECT_EQ(general(product(array(f32, {999, 60, 99}), array(f32, {999, 99, 64}))).tile,
            narrow_tile);
}

TEST(GpuPlanner, CountsBlocksIn64Bits) {
  constexpr Index count = Index{1} << 40;
  const Problem p = product(array(f32, {count, 2, 3}), array(f32, {count, 3, 4}));
  EXPECT_EQ(general(p, Force{Force::Route::general}).problem.batch.count(), count);
  EXPECT_EQ(small(p).walk.count() * small(p).box.items - small(p).shortfall, count);
}

TEST(GpuPlanner, SaysThatAPrecisionDoesNotApply) {
  const auto route = [](Precision precision) {
    const Problem p = product(array(f32, {99, 98}), array(f32, {98, 97}), {.precision = precision});
    return summarize(p, make_plan(p, gpu, Force{})).text;
  };
  EXPECT_EQ(route(Precision::full).find("full path"), std::string::npos);
  EXPECT_NE(route(Precision::tf32).find("tf32 does not apply"), std::string::npos);
  EXPECT_NE(route(Precision::split).find("split does not apply"), std::string::npos);
}

}  // namespace
}  // namespace matloom::gpu
