// The drop-in ahead of OpenBLAS, in a program without a handler. Legal or not, a call must leave
// the same C and print the same complaint as OpenBLAS's routine of that name, and return.
#include <dlfcn.h>
#include <gtest/gtest.h>

#include <random>
#include <string>
#include <vector>

#include "prototypes.hpp"

namespace {

class LikeOpenBlas : public testing::Test {
 protected:
  /// Most often one of `usual`.
  int pick(std::initializer_list<int> usual, std::initializer_list<int> rare = {}) {
    const auto list = rare.size() > 0 && random_() % 8 == 0 ? rare : usual;
    return list.begin()[random_() % list.size()];
  }
  int size() { return pick({0, 1, 2}, {-1}); }
  int ld() { return pick({0, 1, 2, 3, 3, 3}, {-1}); }
  int layout() { return pick({row_major, col_major}, {0}); }
  int op() { return pick({no_trans, trans, conj_trans, conj_no_trans}, {0}); }
  char letter() { return static_cast<char>(pick({'N', 't', 'C', 'R'}, {'X'})); }

  /// `call(routine, c)` makes the call.
  template <class T, class Routine, class Call>
  static void compare(Routine* ours, const char* name, Call call) {
    static void* const library = dlopen(OPENBLAS, RTLD_NOW);
    auto* const theirs = reinterpret_cast<Routine*>(dlsym(library, name));
    ASSERT_NE(theirs, ours);
    const auto outcome = [&](Routine* routine) {
      std::vector<T> c(9, 7);
      testing::internal::CaptureStdout();
      call(routine, c.data());
      return std::pair(testing::internal::GetCapturedStdout(), c);
    };
    ASSERT_EQ(outcome(ours), outcome(theirs));
  }

  static constexpr int rounds = 600;
  static constexpr double real[9] = {1, 2, 3, 4, 5, 6, 7, 8, 9};
  static constexpr c128 complex[9] = {{1, 2}, {3, 4}, {5, 6}, {7, 8}, {9, 1}, {2, 3}};

 private:
  std::mt19937 random_{1};
};

TEST_F(LikeOpenBlas, Gemm) {
  for (int round = 0; round < rounds && !HasFailure(); ++round) {
    SCOPED_TRACE(round);
    const int order = layout(), op_a = op(), op_b = op(), m = size(), n = size(), k = size();
    const int lda = ld(), ldb = ld(), ldc = ld();
    const char letter_a = letter(), letter_b = letter();
    const double alpha = 2, beta = 3;
    compare<double>(cblas_dgemm, "cblas_dgemm", [&](auto gemm, double* c) {
      gemm(order, op_a, op_b, m, n, k, alpha, real, lda, real, ldb, beta, c, ldc);
    });
    compare<double>(dgemm_, "dgemm_", [&](auto gemm, double* c) {
      gemm(&letter_a, &letter_b, &m, &n, &k, &alpha, real, &lda, real, &ldb, &beta, c, &ldc);
    });
  }
}

TEST_F(LikeOpenBlas, RankK) {
  for (int round = 0; round < rounds && !HasFailure(); ++round) {
    SCOPED_TRACE(round);
    const int order = layout(), uplo = pick({upper, lower}, {0}), op_a = op();
    const int n = size(), k = size(), lda = ld(), ldc = ld();
    compare<double>(cblas_dsyrk, "cblas_dsyrk", [&](auto syrk, double* c) {
      syrk(order, uplo, op_a, n, k, 2, real, lda, 3, c, ldc);
    });
    compare<c128>(cblas_zherk, "cblas_zherk", [&](auto herk, c128* c) {
      herk(order, uplo, op_a, n, k, 2, complex, lda, 3, c, ldc);
    });
  }
}

}  // namespace
