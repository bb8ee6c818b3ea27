// A CBLAS that differs from most where no standard forbids it: its integers have 64 bits, and its
// strided batches are not MKL's.
#include <cstdint>
#include <cstdlib>

#include "matloom/detail/export.hpp"

using Index = std::int64_t;

extern "C" MATLOOM_API void cblas_dgemm(int /*column_major*/, int trans_a, int trans_b, Index m,
                                        Index n, Index k, double alpha, const double* a, Index lda,
                                        const double* b, Index ldb, double beta, double* c,
                                        Index ldc) {
  const auto at = [](const double* x, int trans, Index ld, Index i, Index j) {
    constexpr int no_trans = 111;
    return trans == no_trans ? x[i + j * ld] : x[j + i * ld];
  };
  for (Index j = 0; j < n; ++j) {
    for (Index i = 0; i < m; ++i) {
      double sum = 0;
      for (Index l = 0; l < k; ++l) sum += at(a, trans_a, lda, i, l) * at(b, trans_b, ldb, l, j);
      c[i + j * ldc] = alpha * sum + (beta == 0 ? 0 : beta * c[i + j * ldc]);
    }
  }
}

extern "C" MATLOOM_API void cblas_dgemm_batch_strided() { std::abort(); }

// A library without these is not loaded.
extern "C" MATLOOM_API void cblas_sgemm() { std::abort(); }
extern "C" MATLOOM_API void cblas_cgemm() { std::abort(); }
extern "C" MATLOOM_API void cblas_zgemm() { std::abort(); }
