// What the planner chooses on Hopper. It reads no element, so the operands here have no memory.
#include <gtest/gtest.h>

#include <map>
#include <random>

#include "gpu/planner.hpp"
#include "gpus.hpp"

namespace matloom::gpu {
namespace {

using enum DType;
using namespace cuda;

Operand array(int slot, DType type, const Dims& shape) {
  alignas(64) static std::byte memory[3][64];
  return {memory[slot], type, shape, detail::row_major_strides(shape), Device::cuda()};
}

Problem product(const Operand& a, const Operand& b, DType c, const Options& options = {}) {
  return make_problem(a, b, array(2, c, result_shape(a.shape, b.shape)), options);
}

Problem product(DType type, Index m, Index n, Index k, const Options& options = {}) {
  return product(array(0, type, {m, k}), array(1, type, {k, n}), type == i8 ? i32 : type, options);
}

const HopperArguments& hopper(const Plan& plan) {
  return std::get<HopperArguments>(
      static_cast<const HopperStep&>(*std::get<Native>(plan.multiply)).arguments);
}

TEST(HopperPlan, ReadsAlignedHalvesInPlaceInEveryLayout) {
  const Operand a[] = {array(0, DType::bf16, {4000, 3000}),
                       transposed(array(0, DType::bf16, {3000, 4000}))};
  const Operand b[] = {transposed(array(1, DType::bf16, {5000, 3000})),
                       array(1, DType::bf16, {3000, 5000})};
  const Wgmma expected[] = {Wgmma::bf16_kk, Wgmma::bf16_mk, Wgmma::bf16_kn, Wgmma::bf16_mn};
  for (int i = 0; i < 4; ++i) {
    const Plan plan = make_plan(product(a[i % 2], b[i / 2], DType::bf16), h100, {.tile = 0});
    EXPECT_EQ(hopper(plan).op, expected[i]);
    EXPECT_EQ(workspace_of(plan).size, 0U);
  }
}

TEST(HopperPlan, RepacksOnlyTheInputThatNeedsIt) {
  const Plan bytes = make_plan(product(i8, 2048, 1024, 4096), h100, {});
  EXPECT_EQ(hopper(bytes).op, Wgmma::i8_i8);
  EXPECT_EQ(workspace_of(bytes).size, 1024U * 4096);
  const Plan odd = make_plan(product(DType::f16, 2048, 2048, 1001), h100, {});
  EXPECT_TRUE(odd.copy_a && !odd.copy_b);
}

TEST(HopperPlan, CopiesNeitherABroadcastNorATransposeTwice) {
  const auto workspace = [](const Operand& a, const Operand& b) {
    return workspace_of(make_plan(product(a, b, DType::bf16), h100,
                                  {.route = Force::Route::native, .parts = 1}))
        .size;
  };
  const Operand b = array(1, DType::bf16, {7, 301, 203});
  EXPECT_EQ(workspace(array(0, DType::bf16, {5, 1, 101, 301}), b),
            round_up(Index{2} * 5 * 101 * 320, 256) + round_up(Index{2} * 7 * 301 * 208, 256));
  EXPECT_EQ(workspace(b, transposed(b)), round_up(Index{2} * 7 * 301 * 208, 256));
}

TEST(HopperPlan, RepeatedRowsAreCopiedOnce) {
  Operand a = array(0, DType::bf16, {1000000, 1001});
  a.strides = {0, 1};
  const Problem p =
      product(a, array(1, DType::bf16, {1001, 512}), DType::f32, {.batch_invariant = true});
  const Plan plan = make_plan(p, h100, {});
  // The kernel may compute C's transpose, and A is then its second operand.
  EXPECT_EQ(std::min(hopper(plan).a.row_stride, hopper(plan).b.row_stride), 0);
  EXPECT_LE(workspace_of(plan).size, 2048U);
}

TEST(HopperPlan, AMirroredProductHasAboutHalfTheTiles) {
  const Operand a = array(0, DType::bf16, {6000, 3000});
  const Units units = hopper(make_plan(product(a, transposed(a), DType::bf16), h100, {})).units;
  EXPECT_EQ(units.count, units.down * (units.down + 1) / 2);
}

TEST(HopperPlan, CutsALongKUnlessItsOrderIsFixed) {
  const auto parts = [](bool invariant) {
    const Problem p = product(DType::bf16, 128, 200, 65536, {.batch_invariant = invariant});
    const Plan plan = make_plan(p, h100, {});
    return std::max(hopper(plan).problem.parts.count, hopper(plan).sharing.pieces());
  };
  EXPECT_GT(parts(false), 10);
  EXPECT_EQ(parts(true), 1);
}

TEST(HopperPlan, SharedPiecesCoverKOnceAndWaitOnlyForEarlierClusters) {
  std::mt19937 random(2);
  const auto up_to = [&](unsigned most) { return static_cast<int>(1 + random() % most); };
  int helped = 0;
  for (int i = 0; i < 2000; ++i) {
    const int clusters = up_to(140), units = up_to(3 * clusters), steps = up_to(300);
    const Sharing s = plan_sharing(units, clusters, steps, up_to(40), i % 2 == 0);
    ASSERT_LE(s.busy_clusters(), clusters);
    ASSERT_LE(s.pieces() - 1, 32);
    helped += s.helpers > 0 ? 1 : 0;
    // For each unit, its pieces by their numbers, each with its cluster.
    std::vector<std::map<int, std::pair<Piece, int>>> taken(units);
    const int launched = std::min(clusters, s.first + s.busy_clusters());
    for (int cluster = 0; cluster < launched; ++cluster) {
      Pieces pieces(cluster);
      Piece piece{};
      ASSERT_TRUE(pieces.take(s, cluster, launched, steps, piece));
      do {
        ASSERT_TRUE(taken.at(piece.unit).try_emplace(piece.number, piece, cluster).second);
      } while (pieces.take(s, cluster, launched, steps, piece));
    }
    for (int unit = 0; unit < units; ++unit) {
      ASSERT_EQ(std::ssize(taken[unit]), unit < s.first ? 1 : s.pieces());
      int done = 0;
      for (const auto& [number, each] : taken[unit]) {
        ASSERT_EQ(each.first.first_step, done);
        ASSERT_GT(each.first.steps, 0);
        ASSERT_TRUE(number <= 0 || each.second < taken[unit].at(0).second);
        done += each.first.steps;
      }
      ASSERT_EQ(done, steps);
    }
  }
  EXPECT_GT(helped, 100);
}

TEST(HopperPlan, LeavesLittleOfTheChipIdleForALayerOfAnyHeight) {
  for (Index m = 260; m < 1500; m += 37) {
    const Operand weights = transposed(array(1, DType::bf16, {6144, 8192}));
    const Plan plan =
        make_plan(product(array(0, DType::bf16, {m, 8192}), weights, DType::bf16), h100, {});
    const HopperArguments& x = hopper(plan);
    const int clusters = h100.multiprocessors / x.tile.cluster;
    const Index steps = x.sharing.units > 0
                            ? x.sharing.first / clusters * 128 + x.sharing.main_steps
                            : ceil_div(x.units.count, clusters) * x.problem.parts.length / x.step;
    const Index paid = steps * x.step * x.tile.rows() * x.tile.cols * h100.multiprocessors;
    EXPECT_LT(paid, m * 6144 * 8192 * 4 / 3) << describe(x);
  }
}

TEST(HopperPlan, OnePlaneCoordinateServesAnyBatch) {
  Operand a = array(0, DType::f16, {3, 2, 5, 64, 64});
  a.strides = {-40960, 8192 * 50, 6144, 64, 1};
  const HopperArguments args =
      hopper(make_plan(product(a, array(1, DType::f16, {3, 1, 5, 64, 64}), DType::f16), h100,
                       {.route = Force::Route::native}));
  EXPECT_EQ(args.a.plane_stride, 2048);
  EXPECT_EQ(args.a.first_plane, 2 * 20);
  EXPECT_EQ(args.a.planes, 2 * 20 + 200 + 4 * 3 + 1);
}

TEST(HopperPlan, EveryPlanFitsTheChip) {
  std::mt19937 random(1);
  const auto size = [&] { return static_cast<Index>(1 + random() % (2U << random() % 14)); };
  for (int i = 0; i < 3000; ++i) {
    const DType type = std::array{DType::bf16, i8, f32}[i % 3];
    const Options options{.precision = i % 2 == 0 ? Precision::tf32 : Precision::split};
    const Problem p = product(type, size(), size(), size() + 511 * (i % 2), options);
    const Plan plan = make_plan(p, h100, {Force::Route::native, i % 211 - 1, i % 5});
    const HopperArguments& x = hopper(plan);
    ASSERT_GE(x.stages, 2) << describe(p);
    ASSERT_LE((x.shared_bytes + 1024) * x.tile.resident, h100.shared_bytes + 1024) << describe(p);
    ASSERT_EQ(x.blocks % x.tile.cluster, 0) << describe(p);
    const Parts& parts = x.problem.parts;
    ASSERT_LT((parts.count - 1) * parts.length, p.k) << describe(p);
    ASSERT_TRUE(parts.count == 1 || parts.length % x.step == 0) << describe(p);
  }
}

/// A layer of any kind and size.
Problem some_layer(std::mt19937& random) {
  const auto size = [&] { return static_cast<Index>(1 + random() % (2U << random() % 13)); };
  const auto one_in = [&](unsigned count) { return random() % count == 0; };
  const Index m = size(), n = one_in(2) ? 2 * size() : 256 * size(), k = 8 * (size() + 4);
  const DType type = one_in(3) ? f8e4m3 : DType::bf16;
  const bool grouped = one_in(3);
  const Dims shape = grouped ? Dims{size() % 70 + 1, k, n} : Dims{k, n};
  Operand b = array(1, type, shape);
  if (one_in(2)) std::tie(b.strides[shape.size() - 2], b.strides.back()) = std::pair(1, k);
  if (type != f8e4m3 && one_in(2)) {
    const Encoding encoding{one_in(2) ? 32 : 160,
                            static_cast<std::uint8_t>(one_in(2) ? 4 : 8),
                            0,
                            true,
                            f32,
                            true,
                            true};
    b = packed_view(f32, shape, encoding, Device::cuda());
    b.data = array(1, f32, {}).data;
  }
  const bool gate = b.encoding.bits == 0 && one_in(3);
  const Options options{.bias = array(0, f32, {n}),
                        .activation = gate ? Activation::swiglu : Activation::gelu};
  const Operand a = array(0, type, {m, k}), c = array(2, DType::bf16, {m, gate ? n / 2 : n});
  return grouped ? make_grouped_problem(a, b, array(0, i32, {shape[0]}), c, options)
                 : make_problem(a, b, c, options);
}

TEST(HopperPlan, EveryLayerPlanFitsTheChip) {
  std::mt19937 random(3);
  int taken = 0;
  for (int i = 0; i < 2000; ++i) {
    const Problem p = some_layer(random);
    if (!hopper_route().takes_layer(p)) continue;
    ++taken;
    const Plan plan = make_plan(p, h100, {Force::Route::native, i % 211 - 1, i % 5});
    const HopperArguments& x = hopper(plan);
    ASSERT_NE(x.tile.source, Source::none) << describe(p);
    ASSERT_GE(x.stages, 3) << describe(p);
    ASSERT_LE((x.shared_bytes + 1024) * x.tile.resident, h100.shared_bytes + 1024) << describe(p);
    ASSERT_GT(x.blocks, 0) << describe(p);
    ASSERT_EQ(x.blocks % (x.tile.cluster * x.tile.depth), 0) << describe(p);
    ASSERT_LT((x.tile.depth - 1) * x.sharing.main_steps * x.step, p.k) << describe(p);
    ASSERT_TRUE(x.tile.depth == 1 || x.tile.depth * x.sharing.main_steps * x.step >= p.k);
    ASSERT_FALSE(plan.total) << describe(p);
  }
  EXPECT_GT(taken, 1500);
}

TEST(HopperPlan, LeavesTinyMatricesOfMixedTypesAnElementAThread) {
  const Problem p =
      product(array(0, f32, {100000, 3, 5}), array(1, f32, {100000, 5, 7}), DType::bf16);
  EXPECT_EQ(std::get<GeneralArguments>(make_plan(p, h100, {}).multiply).tile, 1);
}

TEST(SplitPlan, NeedsOneCopyOfEachInputAndLittleMore) {
  const Plan plan =
      make_plan(product(f32, 3072, 2048, 1024, {.precision = Precision::split}), h100, {});
  EXPECT_TRUE(hopper(plan).split && plan.redo);
  const std::size_t inputs = std::size_t{4} * (3072 + 2048) * 1024;
  EXPECT_GT(workspace_of(plan).size, inputs);
  EXPECT_LT(workspace_of(plan).size, inputs + inputs / 1000);
}

TEST(SplitPlan, SaysWhenItDoesNotApply) {
  const auto applies = [](const Problem& p, const Gpu& gpu) {
    return summarize(p, make_plan(p, gpu, {})).text.find("split does not apply") ==
           std::string::npos;
  };
  const Options split{.precision = Precision::split};
  EXPECT_TRUE(applies(product(f32, 2000, 3000, 600, split), h100));
  EXPECT_FALSE(applies(product(f32, 2000, 3000, 100, split), h100));
  EXPECT_FALSE(applies(product(f32, 20, 3000, 600, split), h100));
  EXPECT_FALSE(applies(product(f64, 2000, 3000, 600, split), h100));
  EXPECT_FALSE(applies(product(f32, 2000, 3000, 600, split), a100));
  EXPECT_FALSE(applies(
      product(f32, 2000, 3000, 600, {.precision = Precision::split, .batch_invariant = true}),
      h100));
}

}  // namespace
}  // namespace matloom::gpu
