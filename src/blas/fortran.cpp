// The Fortran entry points. Every argument comes by address. The lengths of the strings follow the
// last one, and are not declared, since only a first letter counts and callers in C omit them.
#include "blas/products.hpp"
#include "matloom/detail/export.hpp"

namespace matloom::blas {
namespace {

/// Not `toupper`, which depends on the locale.
char capital(const char* option) {
  return *option >= 'a' && *option <= 'z' ? static_cast<char>(*option - 'a' + 'A') : *option;
}

using c64 = std::complex<float>;
using c128 = std::complex<double>;

}  // namespace

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types
#define MATLOOM_GEMM(symbol, name, T)                                                           \
  extern "C" MATLOOM_API void symbol(const char* trans_a, const char* trans_b, const int* m,    \
                                     const int* n, const int* k, const T* alpha, const T* a,    \
                                     const int* lda, const T* b, const int* ldb, const T* beta, \
                                     T* c, const int* ldc) {                                    \
    run({name, false}, Gemm{dtype_of<T>,                                                        \
                            'C',                                                                \
                            capital(trans_a),                                                   \
                            capital(trans_b),                                                   \
                            *m,                                                                 \
                            *n,                                                                 \
                            *k,                                                                 \
                            *alpha,                                                             \
                            {a, *lda},                                                          \
                            {b, *ldb},                                                          \
                            *beta,                                                              \
                            {c, *ldc}});                                                        \
  }

#define MATLOOM_RANK_K(symbol, name, T, Factor, hermitian)                                       \
  extern "C" MATLOOM_API void symbol(const char* uplo, const char* trans, const int* n,          \
                                     const int* k, const Factor* alpha, const T* a,              \
                                     const int* lda, const Factor* beta, T* c, const int* ldc) { \
    run({name, false}, RankK{dtype_of<T>,                                                        \
                             hermitian,                                                          \
                             'C',                                                                \
                             capital(uplo),                                                      \
                             capital(trans),                                                     \
                             *n,                                                                 \
                             *k,                                                                 \
                             *alpha,                                                             \
                             {a, *lda},                                                          \
                             *beta,                                                              \
                             {c, *ldc}});                                                        \
  }
// NOLINTEND(bugprone-macro-parentheses)

MATLOOM_GEMM(sgemm_, "SGEMM ", float)
MATLOOM_GEMM(dgemm_, "DGEMM ", double)
MATLOOM_GEMM(cgemm_, "CGEMM ", c64)
MATLOOM_GEMM(zgemm_, "ZGEMM ", c128)

MATLOOM_RANK_K(ssyrk_, "SSYRK ", float, float, false)
MATLOOM_RANK_K(dsyrk_, "DSYRK ", double, double, false)
MATLOOM_RANK_K(csyrk_, "CSYRK ", c64, c64, false)
MATLOOM_RANK_K(zsyrk_, "ZSYRK ", c128, c128, false)
MATLOOM_RANK_K(cherk_, "CHERK ", c64, float, true)
MATLOOM_RANK_K(zherk_, "ZHERK ", c128, double, true)

}  // namespace matloom::blas
