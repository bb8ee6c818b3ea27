// The skinny route's plans. They read no element, so the operands here have no memory.
#include <gtest/gtest.h>

#include <random>

#include "gpu/planner.hpp"
#include "gpus.hpp"
#include "support/target.hpp"

namespace matloom::gpu {
namespace {

using enum DType;

constexpr Force by_skinny{Force::Route::skinny};

Operand array(DType type, const Dims& shape, Index skip = 0) {
  alignas(64) static std::byte memory[128];
  return {memory + skip * size_of(type), type, shape, detail::row_major_strides(shape),
          Device::cuda()};
}

Problem product(const Operand& a, const Operand& b) {
  return make_problem(a, b, array(a.dtype, result_shape(a.shape, b.shape)), {});
}

Problem product(DType type, Index m, Index n, Index k) {
  return product(array(type, {m, k}), array(type, {k, n}, 16 / size_of(type)));
}

SkinnyArguments plan(const Problem& p, const Gpu& gpu = h100, Force force = by_skinny) {
  const auto args = plan_skinny(p, gpu, force);
  if (!args) throw std::logic_error("the route declined " + describe(p));
  return *args;
}

TEST(SkinnyPlan, TakesOnlyThinProducts) {
  EXPECT_TRUE(plan_skinny(product(f64, 32, 5000, 5000), h100, {}));
  EXPECT_FALSE(plan_skinny(product(f32, 33, 5000, 5000), h100, by_skinny));
  EXPECT_FALSE(plan(product(c64, 5000, 4, 5000)).streams);
  EXPECT_FALSE(plan_skinny(product(c64, 5000, 5, 5000), h100, by_skinny));
}

TEST(SkinnyPlan, StreamsOnlyWhereTheTensorCoresAreFast) {
  EXPECT_TRUE(plan(product(f64, 4, 5000, 5000), a100).streams);
  EXPECT_FALSE(plan(product(f32, 4, 5000, 5000), desktop).streams);
  EXPECT_TRUE(plan(product(f16, 4, 5000, 5000), desktop).streams);
  EXPECT_FALSE(plan(product(f16, 4, 5000, 5000), turing).streams);
}

TEST(SkinnyPlan, LeavesToTheTiledRoutesWhatTheyDoFaster) {
  const auto streams = [](const Problem& p) {
    return std::holds_alternative<SkinnyArguments>(make_plan(p, h100, {}).multiply);
  };
  EXPECT_FALSE(streams(product(bf16, 16, 6000, 6000)));
  EXPECT_FALSE(streams(product(bf16, 3200, 32, 2560)));
  EXPECT_TRUE(streams(product(bf16, 16, 16, 1000000)));
  EXPECT_TRUE(streams(product(f32, 16, 6000, 6000)));
  EXPECT_FALSE(streams(product(array(f32, {999, 32, 128}), array(f32, {999, 128, 32}, 4))));
}

TEST(SkinnyPlan, TurnsTheProductSoThatItsAIsWide) {
  const SkinnyArguments args = plan(product(f32, 3, 9000, 700));
  const DeviceProblem& p = args.problem;
  EXPECT_TRUE(args.exchanged);
  EXPECT_EQ(std::tuple(p.m, p.n), std::tuple(9000, 3));
  EXPECT_EQ(std::tuple(p.a.row, p.a.col, p.b.row, p.b.col), std::tuple(1, 9000, 1, 700));
  EXPECT_EQ(std::tuple(p.c.strides.row, p.c.strides.col), std::tuple(1, 9000));
}

TEST(SkinnyPlan, CutsKOnlyWhereTheLinesWouldLeaveTheGpuIdle) {
  EXPECT_EQ(plan(product(f32, 12, 8000, 8000)).problem.parts.count, 1);
  EXPECT_GT(plan(product(f32, 12, 10, 3000000)).stream.blocks, 120);
  EXPECT_GT(plan(product(i32, 1, 1, 30000000)).shares, 400);
  EXPECT_EQ(plan(product(f32, 12, 10, 300)).problem.parts.count, 1);
}

TEST(SkinnyPlan, CopiesAsWidelyAsTheRowsAllow) {
  EXPECT_EQ(plan(product(f32, 8, 4000, 4000)).stream.wide.unit, 16);
  EXPECT_EQ(plan(product(f32, 8, 4002, 4000)).stream.wide.unit, 8);
  EXPECT_EQ(plan(product(f16, 8, 4002, 4000)).stream.wide.unit, 4);
  EXPECT_FALSE(plan(product(f16, 8, 4002, 4000)).stream.skewed);
  EXPECT_TRUE(plan(product(f16, 8, 4001, 4000)).stream.skewed);
}

TEST(SkinnyPlan, KnowsWhereEachOperandEnds) {
  const SkinnyStream s = plan(product(array(f16, {3, 50, 401}), array(f16, {3, 401, 7}, 1))).stream;
  EXPECT_EQ(s.wide.span, 3 * 50 * 401 * 2);
  EXPECT_EQ(s.thin.span, 3 * 401 * 7 * 2);
}

void check_stream(const SkinnyArguments& args, const Gpu& gpu) {
  const SkinnyStream& s = args.stream;
  EXPECT_LE(s.shared_bytes, gpu.shared_bytes);
  EXPECT_LE(s.threads, stream_producers + gpu.lanes * stream_max_subgroups(gpu.lanes));
  EXPECT_GE(s.depth >> s.k_subgroups_log, size_of(args.wide_type) == 2 ? half_depth : double_depth);
  EXPECT_LE(1 << std::max(s.wide.lanes_log, s.thin.lanes_log), stream_producers);
  EXPECT_TRUE(s.tall ? s.depth >= args.problem.k : s.lines <= engine_side << s.wide_subgroups_log);
}

TEST(SkinnyPlan, EveryPlanCoversTheProblemAndFitsTheGpu) {
  std::mt19937 random(5);
  const auto size = [&](unsigned bits) {
    const unsigned limit = 1U << random() % bits;
    return static_cast<Index>(random() % limit + 1);
  };
  for (int i = 0; i < 5000 && !HasFailure(); ++i) {
    const DType type = std::array{bf16, f32, f64}[i % 3];
    const Gpu& gpu = std::array{&h100, &a100, &desktop}[type == bf16 ? i / 3 % 3 : i / 3 % 2][0];
    const auto matrices = [&](Index items, Index rows, Index cols) {
      const Index skip = size(2) - 1;
      return random() % 2 == 0 ? array(type, {items, rows, cols}, skip)
                               : transposed(array(type, {items, cols, rows}, skip));
    };
    const Index items = size(11);
    const Index k = size(19);
    const Operand a = matrices(items, size(22), k);
    const Problem p = product(a, matrices(items, k, size(6)));
    SCOPED_TRACE(describe(p));
    const SkinnyArguments args =
        plan(p, gpu, test::forced(Force::Route::skinny, i / 9 % 4 - 1, i / 36 % 3 * 2));
    const Parts& parts = args.problem.parts;
    EXPECT_EQ(args.tiles, ceil_div(std::max(p.m, p.n), args.lines));
    EXPECT_EQ(parts.count, ceil_div(k, parts.length));
    if (args.streams) {
      check_stream(args, gpu);
    } else {
      EXPECT_TRUE(args.dots.threads % 32 == 0 && args.dots.threads <= dots_threads);
    }
  }
}

}  // namespace
}  // namespace matloom::gpu
