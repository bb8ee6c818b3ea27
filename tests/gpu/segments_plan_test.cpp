// The choices for a sparse matrix that is multiplied in place. The operands here have no memory.
#include <gtest/gtest.h>

#include <set>

#include "gpu/routes/segments/plan.hpp"
#include "gpus.hpp"
#include "support/target.hpp"

namespace matloom::gpu {
namespace {

using enum DType;
using Format = SparseOperand::Format;

constexpr Index million = 1'000'000;

struct Case {
  DType type = f32;
  Index m = 1000;
  Index k = 900;
  Index entries = 20'000;
  Dims n{32};  ///< after any batch axis
  Format format = Format::coo;
  Options options{};
  Force force{};
};

struct Planned {
  SparseProblem problem;
  Strips strips;
  SegmentPlan plan;

  [[nodiscard]] SegmentWorkspace workspace(bool by_row = true) const {
    return workspace_of(problem, strips, plan, by_row);
  }
};

Planned planned(const Case& x) {
  alignas(64) static std::byte memory[64];
  SparseOperand s;
  s.format = x.format;
  s.dtype = x.type;
  s.index_dtype = i64;
  s.rows = x.m;
  s.cols = x.k;
  s.entries = x.entries;
  s.row_data = s.col_indices = s.values = memory;
  s.device = Device::cuda();
  s.trusted = true;
  const auto dense = [&](Index rows) {
    const Dims shape = x.n.size() == 1 ? Dims{rows, x.n[0]} : Dims{x.n[0], rows, x.n[1]};
    return Operand{memory, x.type, shape, detail::row_major_strides(shape), Device::cuda()};
  };
  const SparseProblem problem = make_problem(s, dense(x.k), dense(x.m), x.options);
  const Strips strips = plan_strips(problem.dense, x.entries, h100).strips;
  return {problem, strips, plan_segments(problem, strips, h100, x.force)};
}

void expect_covers(const Case& x) {
  const auto [problem, strips, plan] = planned(x);
  EXPECT_GE(plan.shares, 1);
  EXPECT_GE(plan.shares * plan.share, x.entries);
  EXPECT_LT((plan.shares - 1) * plan.share, std::max<Index>(x.entries, 1));
  EXPECT_GE(plan.capacity(), plan.snaps ? 2 * plan.share : plan.share);
  EXPECT_GE(plan.strips << plan.team_log, strips.words);
  EXPECT_GE(plan.row_blocks * plan.long_span, x.m);
  EXPECT_LE(plan.threads, max_segment_threads);
  EXPECT_LT(shared_bytes(plan, strips), max_shared_bytes);
  EXPECT_GE(plan.pass, 1);
  EXPECT_LE(plan.pass, plan.slices);
}

TEST(SegmentsPlan, EveryPlanCoversTheProductAndFitsABlock) {
  for (const DType type : {f16, f32, f64, c128, i8, i64}) {
    for (const Index n : {1, 3, 8, 130, 4096}) {
      for (const Index entries : {Index{0}, Index{1}, Index{5000}, 3000 * million}) {
        Case x{.type = type, .entries = entries, .n = {n}};
        expect_covers(x);
        for (int tile = 0; tile < 12; ++tile) {
          x.force = test::forced({}, tile, 1 + tile * tile);
          expect_covers(x);
        }
        x.options.batch_invariant = true;
        expect_covers(x);
      }
    }
  }
}

TEST(SegmentsPlan, SharesGrowWithTheWork) {
  const SegmentPlan small = planned({}).plan;
  EXPECT_EQ(small.steps, 1);
  EXPECT_GT(planned({.entries = 20 * million}).plan.share, small.share);
  EXPECT_GT(planned({.n = {4096}}).plan.steps, 1);
}

TEST(SegmentsPlan, ForcingReachesEveryTeamAndBothKernels) {
  std::set<int> teams;
  std::set<bool> plain;
  for (int tile = 0; tile < 12; ++tile) {
    const SegmentPlan plan = planned({.force = test::forced({}, tile, 0)}).plan;
    teams.insert(plan.team_log);
    plain.insert(plan.plain);
  }
  EXPECT_EQ(teams.size(), h100.lanes_log() + 1);
  EXPECT_EQ(plain.size(), 2);
  EXPECT_TRUE(planned({.n = {1}}).plan.terms);
  EXPECT_FALSE(planned({.n = {1}, .force = test::forced({}, 1, 0)}).plan.terms);
  const SegmentPlan cut = planned({.n = {512}, .force = {.parts = 3}}).plan;
  EXPECT_EQ(cut.steps, 3);
  EXPECT_LT(cut.pass, cut.slices);
}

TEST(SegmentsPlan, LargePositionsNeedTheGeneralKernel) {
  constexpr Index large = Index{1} << 31;
  EXPECT_TRUE(planned({}).plan.plain);
  EXPECT_FALSE(planned({.m = large}).plan.plain);
  EXPECT_FALSE(planned({.k = large}).plan.plain);
  EXPECT_FALSE(planned({.entries = large}).plan.plain);
  EXPECT_FALSE(planned({.n = {large / 4}}).plan.plain);
  EXPECT_FALSE(planned({.n = {large, 1}}).plan.plain);
}

TEST(SegmentsPlan, AnInvariantOrderHasTheSameCutsForEveryShape) {
  for (Case x : {Case{}, Case{.entries = 50 * million, .n = {1}}, Case{.n = {7, 300}},
                 Case{.type = c128, .force = test::forced({}, 1, 2)}}) {
    x.options.batch_invariant = true;
    const SegmentPlan plan = planned(x).plan;
    EXPECT_TRUE(plan.snaps);
    EXPECT_EQ(plan.share, invariant_share);
    EXPECT_EQ(plan.teams(), 1);
    EXPECT_EQ(plan.join_log(), max_join_log);
  }
}

TEST(SegmentsPlan, PartialSumsDoNotGrowWithNOrTheBatch) {
  for (const bool invariant : {false, true}) {
    for (const Dims& n : {Dims{4096}, Dims{million}, Dims{65537, 8}}) {
      Case x{.entries = million, .n = n};
      x.options.batch_invariant = invariant;
      EXPECT_LE(planned(x).workspace().partial_sums, max_pass_bytes);
    }
  }
  const Index entries = 2000 * million;
  EXPECT_LT(planned({.entries = entries, .n = {4096}}).workspace().bytes(), entries);
}

TEST(SegmentsPlan, OnlyWhatCannotBeReadInPlaceIsCopied) {
  for (const DType type : {f16, bf16, f32, c128, i32}) {
    const SegmentWorkspace workspace = planned({.type = type}).workspace();
    EXPECT_EQ(workspace.bytes(), workspace.partial_sums);
  }
  const std::size_t copy = Case{}.entries * 4;
  EXPECT_EQ(planned({.type = i8}).workspace().values, copy);
  const Planned csr = planned({.format = Format::csr});
  EXPECT_EQ(csr.workspace().edges, (csr.plan.shares + 1) * sizeof(ShareEdge));
  EXPECT_EQ(csr.workspace().values, 0);
  EXPECT_EQ(csr.workspace(false).edges, 0);
  EXPECT_EQ(csr.workspace(false).values, copy);
}

}  // namespace
}  // namespace matloom::gpu
