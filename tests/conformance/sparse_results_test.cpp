// Products of two sparse matrices, sampled products, and matrices that share a pattern.
#include "selftest/sparse_results.hpp"
#include "matloom/matloom.hpp"
#include "selftest/compare.hpp"
#include "support/fixture.hpp"
#include "support/refusal.hpp"

namespace matloom::test {
namespace {

using enum DType;

class SparseResults : public OnTarget {
 protected:
  ResultChecks checks() { return {*this, target(), backend()}; }

  void expect_right(std::string (ResultChecks::*check)(int), Index rounds) {
    for (int round = 0; round < rounds; ++round)
      ASSERT_EQ((checks().*check)(round), "") << "in round " << round;
  }
};

INSTANTIATE_TEST_SUITE_P(, SparseResults, testing::ValuesIn(every_sparse_route()),
                         testing::PrintToStringParamName());

TEST_P(SparseResults, EveryShapeOfRow) {
  expect_right(&ResultChecks::rows_of_any_shape, ResultChecks::shapes * target().sized(6, 2));
}

TEST_P(SparseResults, RowsTooLongForOneTaskOrOneSort) {
  if (target().is_emulated() || target().handling != Handling::borrowed) GTEST_SKIP() << "slow";
  ResultChecks x = checks();
  for (const Index n : {Index{5000}, Index{1} << 30}) {
    const SparseArray a = x.banded(f64, {3, 300, 0, 2}, 100, 100);
    EXPECT_EQ(x.product(a, x.banded(f64, std::vector<Index>(100, 900), n, n), f64), "");
  }
}

TEST_P(SparseResults, TheSameBitsOnAnyThreadsAndRun) {
  ResultChecks x = checks();
  const SparseArray a =
      x.banded(f32, x.lengths(target().sized(150, 12), 20, 400), 300, 300, Fill::wide);
  const SparseArray b = x.banded(f32, x.lengths(300, 20, 400), 40'000, 40'000, Fill::wide);
  const Array first = x.multiply(a, b, f32).values;
  for (const int threads : {1, 7}) {
    const Variant other =
        target().is_gpu() ? target().gpu_variant(-1, 0) : target().variant(threads, large_l2_bytes);
    EXPECT_EQ(ResultChecks(*this, target(), *other.backend).multiply(a, b, f32).values.bits(),
              first.bits());
  }
}

TEST_P(SparseResults, IntoADenseResult) {
  expect_right(&ResultChecks::into_dense, target().sized(30, 8));
}

TEST_P(SparseResults, SampledFromDenseOperands) {
  expect_right(&ResultChecks::sampled_from_dense, target().sized(60, 14));
}

TEST_P(SparseResults, SampledFromSparseOperands) {
  expect_right(&ResultChecks::sampled_from_sparse, target().sized(30, 8));
}

TEST_P(SparseResults, ALongSumOfTenthsStaysAccurate) {
  const Index k = target().sized(1'000'000, 20'000);
  std::vector<Entry> row, column;
  for (Index i = 0; i < k; ++i) {
    row.push_back({0, i, 0.1});
    column.push_back({i, 0, 1});
  }
  const auto c = checks().multiply({f32, 1, k, row}, {f32, k, 1, column}, f32);
  EXPECT_NEAR(c.values.values().at(0).real() / static_cast<double>(k), 0.1, 2e-6);
}

TEST_P(SparseResults, BadIndicesAndHugeResultsAreRefused) {
  if (target().handling != Handling::borrowed) GTEST_SKIP() << "those are not checked here";
  const SparseArray good(f32, 2, 2, {{0, 1, 1}}), bad(f32, 2, 2, {{0, 0, 1}, {1, 5, 1}});
  EXPECT_TRUE(is_refused([&] { checks().multiply(bad, good, f32); }, {"A: ", "entry 1", "5"}));
  EXPECT_TRUE(is_refused([&] { checks().multiply(good, bad, f32); }, {"B: ", "entry 1", "5"}));
  if (target().is_emulated()) return;
  std::vector<Entry> ones(1'000'000);
  for (Index i = 0; i < std::ssize(ones); ++i) ones[i] = {i, 0, 1};
  const SparseArray column(f64, 1'000'000, 1, ones);
  SparseArray row = column;
  row.operand.transpose = true;
  EXPECT_TRUE(is_refused([&] { checks().multiply(column, row, f64); }, {"1000000000000 entries"},
                         Error::Kind::memory));
}

TEST_P(SparseResults, MatricesThatShareAPatternKeepTheirOwnValues) {
  if (target().handling != Handling::prepared) GTEST_SKIP() << "it is for prepared matrices";
  for (const Storage storage : every_storage) {
    const std::vector<Entry> entries =
        entries_in_rows(*this, f32, checks().lengths(50, 9, 2000), 9);
    std::vector<std::pair<SparseArray, std::shared_ptr<detail::PreparedSparse>>> family;
    const SparseArray first = stored_as(*this, storage, f32, 50, 9, entries);
    family.emplace_back(first, target().prepare(backend(), first.operand));
    for (int step = 0; step < 20; ++step) {
      const DType type = pick({f32, f32, c64});
      std::vector<Entry> fresh;
      const Array values = array(type, {first.operand.entries}, {.step = pick({1, 2})});
      for (Index i = 0; const auto& [row, col] : places_in(first))
        fresh.push_back({row, col, load(type, values.at(i++ * values.strides[0]))});
      Mirror gpu(target().platform, target().device);
      const auto* const data = static_cast<const std::byte*>(checks().placed(gpu, values).data);
      family.emplace_back(
          SparseArray(type, 50, 9, fresh),
          family.back().second->with_values(data, values.strides[0], type, nullptr));
      const Array copied = array(type, values.shape, {.step = pick({1, 3})});
      void* const to = const_cast<void*>(checks().placed(gpu, copied).data);
      family.back().second->copy_values(static_cast<std::byte*>(to), copied.strides[0], nullptr);
      if (target().is_gpu()) gpu.download();
      ASSERT_EQ(copied.values(), values.values());
      // A GPU gives a dropped matrix, with its old layouts, to later values.
      if (step > 3 || one_in(2)) family.erase(family.begin() + between(0, std::ssize(family) - 1));
      const auto& [source, state] = family[between(0, std::ssize(family) - 1)];
      Call call = sparse_call(*this, source, Side::left, {c64, c64, pick({-1, 19})});
      call.sparse_a = state->operand();
      call.sparse_a->conjugate = call.a.conjugate;
      const Judge judge(call);
      run(call);
      ASSERT_EQ(judge.find_fault(), "") << "at step " << step << "\n" << describe(call);
    }
  }
}

TEST(SparseMatrix, TheProductOfTwoKeepsAnEntryThatCancels) {
  const SparseArray a(f32, 1, 2, {{0, 1, 2}, {0, 0, 1}}),
      b(f64, 2, 3, {{0, 2, 2}, {1, 2, -1}, {1, 0, 4}});
  const SparseMatrix c = sparse_matmul(a.operand, b.operand);
  ASSERT_EQ((Dims{c.rows(), c.cols(), c.entries()}), (Dims{1, 3, 2}));
  const Array values(f64, {2}), dense(f64, {1, 3});
  c.copy_values(values);
  EXPECT_EQ(values.values(), (Values{8, 0}));
  sampled_matmul(ones(f64, {1, 5}), ones(f64, {5, 3}), c, values);
  matmul(ones(f64, {1, 1}), c.with_values(values), dense);
  EXPECT_EQ(dense.values(), (Values{5, 0, 5}));
  matmul(a.operand, b.operand, dense);
  EXPECT_EQ(dense.values(), (Values{8, 0, 0}));
  const SparseArray whole(i64, 2, 1, {});
  EXPECT_TRUE(is_refused([&] { sparse_matmul(a.operand, whole.operand); }, {"f32", "i64", "dtype"},
                         Error::Kind::type));
  EXPECT_TRUE(is_refused([&] { sampled_matmul(a.operand, b.operand, b.operand, values); },
                         {"pattern", "shape"}));
}

}  // namespace
}  // namespace matloom::test
