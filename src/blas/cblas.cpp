// The CBLAS entry points, and the strided batches that Intel's MKL added to them. A real alpha or
// beta comes by value and a complex one by address.
#include <string_view>

#include "blas/products.hpp"
#include "matloom/detail/export.hpp"

namespace matloom::blas {
namespace {

/// The letter for a value of a CBLAS enumeration whose values start at `first`.
char letter(int value, int first, std::string_view letters) {
  const bool known = value >= first && value - first < std::ssize(letters);
  return known ? letters[value - first] : '?';
}

char layout_of(int value) { return letter(value, 101, "RC"); }
char trans_of(int value) { return letter(value, 111, "NTCR"); }
char uplo_of(int value) { return letter(value, 121, "UL"); }

using c64 = std::complex<float>;
using c128 = std::complex<double>;

c128 value_of(double factor) { return factor; }
c128 value_of(const c64* factor) { return *factor; }
c128 value_of(const c128* factor) { return *factor; }

template <class T>
void gemm(const char* name, int layout, int trans_a, int trans_b, int m, int n, int k, c128 alpha,
          Stored a, Stored b, c128 beta, Stored c, std::optional<int> batch = {}) {
  run({name, true}, Gemm{dtype_of<T>, layout_of(layout), trans_of(trans_a), trans_of(trans_b), m, n,
                         k, alpha, a, b, beta, c, batch});
}

}  // namespace

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types
#define MATLOOM_GEMM(symbol, T, Factor)                                                         \
  extern "C" MATLOOM_API void symbol(int layout, int trans_a, int trans_b, int m, int n, int k, \
                                     Factor alpha, const T* a, int lda, const T* b, int ldb,    \
                                     Factor beta, T* c, int ldc) {                              \
    gemm<T>(#symbol, layout, trans_a, trans_b, m, n, k, value_of(alpha), {a, lda}, {b, ldb},    \
            value_of(beta), {c, ldc});                                                          \
  }

#define MATLOOM_GEMM_BATCH(symbol, T, Factor)                                                     \
  extern "C" MATLOOM_API void symbol(int layout, int trans_a, int trans_b, int m, int n, int k,   \
                                     Factor alpha, const T* a, int lda, int stride_a, const T* b, \
                                     int ldb, int stride_b, Factor beta, T* c, int ldc,           \
                                     int stride_c, int batch) {                                   \
    gemm<T>(#symbol, layout, trans_a, trans_b, m, n, k, value_of(alpha), {a, lda, stride_a},      \
            {b, ldb, stride_b}, value_of(beta), {c, ldc, stride_c}, batch);                       \
  }

#define MATLOOM_RANK_K(symbol, T, Factor, hermitian)                                              \
  extern "C" MATLOOM_API void symbol(int layout, int uplo, int trans, int n, int k, Factor alpha, \
                                     const T* a, int lda, Factor beta, T* c, int ldc) {           \
    run({#symbol, true}, RankK{dtype_of<T>,                                                       \
                               hermitian,                                                         \
                               layout_of(layout),                                                 \
                               uplo_of(uplo),                                                     \
                               trans_of(trans),                                                   \
                               n,                                                                 \
                               k,                                                                 \
                               value_of(alpha),                                                   \
                               {a, lda},                                                          \
                               value_of(beta),                                                    \
                               {c, ldc}});                                                        \
  }
// NOLINTEND(bugprone-macro-parentheses)

MATLOOM_GEMM(cblas_sgemm, float, float)
MATLOOM_GEMM(cblas_dgemm, double, double)
MATLOOM_GEMM(cblas_cgemm, c64, const c64*)
MATLOOM_GEMM(cblas_zgemm, c128, const c128*)

MATLOOM_GEMM_BATCH(cblas_sgemm_batch_strided, float, float)
MATLOOM_GEMM_BATCH(cblas_dgemm_batch_strided, double, double)
MATLOOM_GEMM_BATCH(cblas_cgemm_batch_strided, c64, const c64*)
MATLOOM_GEMM_BATCH(cblas_zgemm_batch_strided, c128, const c128*)

MATLOOM_RANK_K(cblas_ssyrk, float, float, false)
MATLOOM_RANK_K(cblas_dsyrk, double, double, false)
MATLOOM_RANK_K(cblas_csyrk, c64, const c64*, false)
MATLOOM_RANK_K(cblas_zsyrk, c128, const c128*, false)
MATLOOM_RANK_K(cblas_cherk, c64, float, true)
MATLOOM_RANK_K(cblas_zherk, c128, double, true)

}  // namespace matloom::blas
