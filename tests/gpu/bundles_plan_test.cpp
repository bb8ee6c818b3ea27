// The plans for a `SparseMatrix`, and for the dense side of any sparse product. They read no
// element, so the operands here have no memory.
#include <gtest/gtest.h>

#include <set>

#include "gpu/routes/bundles/plan.hpp"
#include "gpus.hpp"
#include "support/target.hpp"

namespace matloom::gpu {
namespace {

using enum DType;

alignas(64) std::byte memory[128];

Operand array(DType type, const Dims& shape, Index skip = 0) {
  return {memory + skip * size_of(type), type, shape, detail::row_major_strides(shape),
          Device::cuda()};
}

SparseProblem product(Index rows, Index entries, const Operand& b, const Options& options = {}) {
  SparseOperand s;
  s.dtype = b.dtype;
  s.rows = rows;
  s.cols = b.shape[b.shape.size() - 2];
  s.entries = entries;
  s.row_data = s.col_indices = s.values = memory;
  s.device = Device::cuda();
  return make_problem(s, b, array(b.dtype, result_shape({s.rows, s.cols}, b.shape)), options);
}

DenseSide side(const SparseProblem& p) { return plan_strips(p.dense, p.matrix.entries, h100); }

BundlePlan plan(const SparseProblem& p, Force force = {}) {
  const auto found = plan_bundles(p, side(p).strips, h100, force);
  if (!found) throw std::logic_error("the route declined " + describe(p.dense));
  return *found;
}

TEST(StripPlan, ReadsAlignedRowsInPlaceAndInChunks) {
  for (const auto& [type, word] : {std::pair{f16, 8}, {f32, 4}, {c64, 2}, {c128, 1}}) {
    const DenseSide found = side(product(900, 50000, array(type, {700, 32})));
    EXPECT_FALSE(found.copy_b);
    EXPECT_EQ(std::tuple(found.strips.word, found.strips.words), std::tuple(word, 32 / word));
    EXPECT_TRUE(found.strips.plain_c);
  }
}

TEST(StripPlan, AlignsBOnlyIfItsRowsAreReadOften) {
  const DenseSide often = side(product(900, 50000, array(f32, {700, 33})));
  EXPECT_TRUE(often.copy_b);
  EXPECT_EQ(std::tuple(often.strips.word, often.strips.words), std::tuple(4, 9));
  EXPECT_FALSE(often.strips.plain_c);

  const DenseSide seldom = side(product(900, 1400, array(f32, {700, 32}, 1)));
  EXPECT_FALSE(seldom.copy_b);
  EXPECT_EQ(seldom.strips.word, 1);
}

TEST(BundlePlan, CoversEveryWordWithBlocksThatHoldAWholeRow) {
  for (const DType type : {bf16, f32, i64, c128}) {
    for (const Index n : {1, 2, 7, 8, 33, 128, 1000}) {
      for (const Index entries : {1, 5000, 40'000'000}) {
        for (int forced = -1; forced < 12; ++forced) {
          const SparseProblem p = product(9000, entries, array(type, {7000, n}));
          const BundlePlan found = plan(p, test::forced({}, forced, std::max(forced, 0)));
          const Index strip = Index{found.words} << found.team_log;
          EXPECT_EQ(found.strips, ceil_div(side(p).strips.words, strip));
          for (const Index longest_row : {1, 3000, 1'000'000}) {
            const RowDivision division = division_for(found.key, longest_row);
            EXPECT_EQ(division.teams << found.team_log, h100.lanes);
            EXPECT_LE(division.subgroups * h100.lanes, max_bundle_threads(found.words));
            EXPECT_LE(1 << division.max_split, division.teams * division.subgroups);
          }
        }
      }
    }
  }
}

TEST(BundlePlan, KeepsFewLayoutsHoweverManyWidthsAreUsed) {
  std::set<std::tuple<int, int, int, Index>> keys;
  for (Index n = 1; n <= 600; ++n) {
    const RowDivision key = plan(product(90000, 3'000'000, array(f32, {70000, n}))).key.division;
    keys.emplace(key.teams, key.subgroups, key.piece, key.stretch);
  }
  EXPECT_LE(keys.size(), 8U);
}

TEST(BundlePlan, DividesARowByItsLengthAloneIfBatchInvariant) {
  const auto division = [](Index rows, Index entries, const Dims& shape) {
    const RowDivision key = division_for(
        plan(product(rows, entries, array(f32, shape), {.batch_invariant = true})).key, entries);
    EXPECT_LE(1 << key.max_split, key.teams * key.subgroups);
    return std::tuple(key.piece, key.max_split, key.stretch);
  };
  EXPECT_EQ(division(3, 10, {500, 1}), division(900000, 80'000'000, {500, 200}));
  EXPECT_EQ(division(3, 10, {500, 1}), division(50, 9000, {17, 500, 7}));
}

TEST(BundlePlan, GrowsItsBlocksOnlyIfThatSparesASecondKernel) {
  const LayoutKey key = plan(product(9000, 50000, array(f32, {70000, 1}))).key;
  const RowDivision& usual = key.division;
  EXPECT_EQ(division_for(key, usual.stretch), usual);
  EXPECT_EQ(division_for(key, usual.stretch + 1).subgroups, 2 * usual.subgroups);
  EXPECT_EQ(division_for(key, 50000), usual);
}

TEST(BundlePlan, IsPlainOnlyWithoutScalingBatchOrConjugate) {
  const Operand b = array(c64, {700, 32});
  EXPECT_TRUE(plan(product(900, 5000, b)).plain);
  EXPECT_FALSE(plan(product(900, 5000, b, {.alpha = 2})).plain);
  EXPECT_FALSE(plan(product(900, 5000, b, {.beta = 1})).plain);
  EXPECT_FALSE(plan(product(900, 5000, conjugated(b))).plain);
  EXPECT_FALSE(plan(product(900, 5000, array(c64, {2, 700, 32}))).plain);
}

TEST(BundlePlan, NeedsFarLessWorkspaceThanEntriesTimesN) {
  const SparseProblem p = product(1000, 1'000'000, array(f32, {1000, 4096}));
  EXPECT_LT(summarize(p, side(p).strips, plan(p)).workspace_bytes, 1'000'000ULL * 4096 * 4 / 100);
}

TEST(BundlePlan, DeclinesPositionsBeyond32Bits) {
  for (const SparseProblem& p : {product(10, Index{1} << 31, array(f32, {10, 4})),
                                 product(Index{1} << 31, 10, array(f32, {10, 4})),
                                 product(10, 10, array(f32, {Index{1} << 31, 4}))}) {
    EXPECT_FALSE(plan_bundles(p, side(p).strips, h100, {}));
  }
}

}  // namespace
}  // namespace matloom::gpu
