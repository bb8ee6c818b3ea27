// The drop-in's functions as a caller declares them, after netlib's and MKL's manuals.
#pragma once

#include <complex>

using c64 = std::complex<float>;
using c128 = std::complex<double>;

enum { row_major = 101, col_major = 102 };
enum { no_trans = 111, trans = 112, conj_trans = 113, conj_no_trans = 114 };
enum { upper = 121, lower = 122 };

template <class T, class Factor>
using GemmBatch = void(int layout, int trans_a, int trans_b, int m, int n, int k, Factor alpha,
                       const T* a, int lda, int stride_a, const T* b, int ldb, int stride_b,
                       Factor beta, T* c, int ldc, int stride_c, int batch);
template <class T, class Factor>
using RankK = void(int layout, int uplo, int trans, int n, int k, Factor alpha, const T* a, int lda,
                   Factor beta, T* c, int ldc);

extern "C" {
GemmBatch<float, float> cblas_sgemm_batch_strided;
GemmBatch<double, double> cblas_dgemm_batch_strided;
GemmBatch<c64, const void*> cblas_cgemm_batch_strided;
GemmBatch<c128, const void*> cblas_zgemm_batch_strided;
RankK<double, double> cblas_dsyrk;
RankK<c64, float> cblas_cherk;
RankK<c128, double> cblas_zherk;
void cblas_dgemm(int layout, int trans_a, int trans_b, int m, int n, int k, double alpha,
                 const double* a, int lda, const double* b, int ldb, double beta, double* c,
                 int ldc);
void dgemm_(const char* trans_a, const char* trans_b, const int* m, const int* n, const int* k,
            const double* alpha, const double* a, const int* lda, const double* b, const int* ldb,
            const double* beta, double* c, const int* ldc);
}
