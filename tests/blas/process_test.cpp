// The drop-in in a process that has no other BLAS and no error handler, but does call matloom.
#include <gtest/gtest.h>

#include <filesystem>
#include <matloom/matloom.hpp>
#include <string>
#include <vector>

#include "prototypes.hpp"

namespace {

/// Two column-major products of 3 x 4 and 4 x 2. Each member is the least that is legal.
struct Batch {
  int layout = col_major, trans_a = no_trans, trans_b = no_trans, m = 3, n = 2, k = 4;
  int lda = 3, stride_a = 0, ldb = 4, stride_b = 0, ldc = 3, stride_c = 6, batch = 2;

  /// What the call prints. C must change if and only if that is nothing.
  [[nodiscard]] std::string complaint() const {
    const std::vector<double> ones(64, 1);
    std::vector<double> c = ones;
    testing::internal::CaptureStderr();
    cblas_dgemm_batch_strided(layout, trans_a, trans_b, m, n, k, 1, ones.data(), lda, stride_a,
                              ones.data(), ldb, stride_b, 0, c.data(), ldc, stride_c, batch);
    std::string text = testing::internal::GetCapturedStderr();
    EXPECT_EQ(c != ones, text.empty());
    return text;
  }
};

TEST(NoHandler, ALineNamesTheIllegalArgument) {
  EXPECT_EQ(Batch{}.complaint(), "");
  EXPECT_EQ((Batch{.ldc = 6, .stride_c = 3}.complaint()), "");
  EXPECT_EQ((Batch{.k = 0, .ldb = 0}.complaint()), "");
  const std::pair<Batch, int> cases[] = {
      {{.layout = 103}, 1}, {{.trans_a = 110}, 2},   {{.trans_b = 115}, 3},
      {{.m = -1}, 4},       {{.n = -1}, 5},          {{.k = -1}, 6},
      {{.lda = 2}, 9},      {{.trans_a = trans}, 9}, {{.layout = row_major}, 9},
      {{.ldb = 3}, 12},     {{.ldc = 2}, 16},        {{.batch = -1}, 18}};
  for (const auto& [call, position] : cases) {
    EXPECT_EQ(call.complaint(), "matloom: cblas_dgemm_batch_strided: argument " +
                                    std::to_string(position) +
                                    " has an illegal value; C is unchanged\n");
  }
}

TEST(Failure, AbortsWithItsCauseAndThrowsNothing) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  double x = 1;
  EXPECT_EXIT(cblas_dgemm(row_major, no_trans, no_trans, 1, 1, 1, 1, nullptr, 1, &x, 1, 0, &x, 1),
              testing::KilledBySignal(SIGABRT), "matloom: cblas_dgemm: A's data pointer is null");
}

auto threads() { return std::distance(std::filesystem::directory_iterator("/proc/self/task"), {}); }

TEST(Threads, AreSharedWithDirectCalls) {
  constexpr int n = 512;
  const std::vector<double> a(n * n, 1);
  std::vector<double> c(n * n);
  constexpr int wanted = 3;
  matloom::set_num_threads(wanted);
  cblas_dgemm(row_major, no_trans, no_trans, n, n, n, 1, a.data(), n, a.data(), n, 0, c.data(), n);
  EXPECT_EQ(threads(), wanted);
  const matloom::View ones{a.data(), {n, n}};
  matmul(ones, ones, matloom::View{c.data(), {n, n}}, {.beta = 1});
  EXPECT_EQ(threads(), wanted);
  EXPECT_EQ(c, std::vector<double>(n * n, 2 * n));
}

}  // namespace
