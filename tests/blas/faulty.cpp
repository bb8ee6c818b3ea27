// Preloaded before the drop-in, it spoils one element of some results, which the checks must
// notice.
#include <dlfcn.h>

#include "matloom/detail/export.hpp"

extern "C" MATLOOM_API void dgemm_(const char* trans_a, const char* trans_b, const int* m,
                                   const int* n, const int* k, const double* alpha, const double* a,
                                   const int* lda, const double* b, const int* ldb,
                                   const double* beta, double* c, const int* ldc) {
  static auto* const next = reinterpret_cast<decltype(&dgemm_)>(dlsym(RTLD_NEXT, "dgemm_"));
  next(trans_a, trans_b, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc);
  if (*m > 4 && *n > 4) c[*m - 1] += 1e-9;
}
