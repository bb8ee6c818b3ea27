// libxsmm as a contender: one generated kernel, looked up outside the loop over the batch, which
// the threads share.
#include <libxsmm.h>

#include <algorithm>
#include <string>

#include "array.hpp"

namespace bench {
namespace {

template <class T, class Dispatch>
bool product(Dispatch dispatch, const Array& a, const Array& b, const Array& c, bool prefetch,
             Word threads) {
  const auto m = static_cast<libxsmm_blasint>(c.rows());
  const auto n = static_cast<libxsmm_blasint>(c.cols());
  const auto k = static_cast<libxsmm_blasint>(a.cols());
  const T alpha = 1;
  const T beta = 0;
  const int flags = LIBXSMM_GEMM_FLAG_NONE;
  const int strategy = prefetch ? LIBXSMM_GEMM_PREFETCH_AL2BL2_VIA_C : LIBXSMM_GEMM_PREFETCH_NONE;
  const auto kernel = dispatch(m, n, k, &m, &k, &m, &alpha, &beta, &flags, &strategy);
  if (kernel == nullptr) return false;

  const Word batch = c.rank == 3 ? c.shape[0] : 1;
  const auto run = [&](Word first, Word last) {
    const Word a_step = Word{m} * k;
    const Word b_step = Word{k} * n;
    const Word c_step = Word{m} * n;
    const T* x = static_cast<const T*>(a.data) + first * a_step;
    const T* y = static_cast<const T*>(b.data) + first * b_step;
    T* z = static_cast<T*>(c.data) + first * c_step;
    for (Word item = first; item < last; ++item, x += a_step, y += b_step, z += c_step) {
      kernel(x, y, z, x + a_step, y + b_step, z + c_step);
    }
  };
  threads = std::min(threads, batch);
  if (threads == 1) {
    run(0, batch);
    return true;
  }
#pragma omp parallel for num_threads(threads)
  for (Word part = 0; part < threads; ++part) {
    run(batch * part / threads, batch * (part + 1) / threads);
  }
  return true;
}

}  // namespace

/// Contiguous batches of column-major f32 or f64 matrices. False if libxsmm has no kernel for them.
BENCH_EXPORT bool multiply(const Array* a, const Array* b, const Array* c, Word prefetch,
                           Word threads) {
  return c->type() == matloom::DType::f32
             ? product<float>(libxsmm_smmdispatch, *a, *b, *c, prefetch != 0, threads)
             : product<double>(libxsmm_dmmdispatch, *a, *b, *c, prefetch != 0, threads);
}

BENCH_EXPORT const char* describe() {
  libxsmm_init();
  static const std::string text = std::string(LIBXSMM_VERSION ", ") + libxsmm_get_target_arch();
  return text.c_str();
}

}  // namespace bench
