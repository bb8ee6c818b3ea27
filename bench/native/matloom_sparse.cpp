// matloom as a sparse contender: a `SparseMatrix` made from CSR, or a COO view that every product
// checks.
#include <exception>

#include "matloom/matloom.hpp"
#include "matloom_glue.hpp"
#include "sparse_job.hpp"

namespace bench {
namespace {

template <template <class, class> class Form, class T>
Form<T, SparseJob::Index> borrow(const SparseJob& job) {
  return {job.rows(),
          job.cols(),
          job.entries(),
          static_cast<const SparseJob::Index*>(job.row_data.data),
          static_cast<const SparseJob::Index*>(job.col_indices.data),
          static_cast<const T*>(job.values.data)};
}

template <class Action>
void perform(SparseJob& job, Action action) {
  try {
    job.with_type(action);
  } catch (const std::exception& error) {
    job.error = keep(error.what());
  }
}

}  // namespace

BENCH_EXPORT void prepare_sparse(SparseJob* job) {
  if (job->coo) return;
  perform(*job, [&]<class T>(T /*unused*/) {
    job->prepared = new matloom::SparseMatrix(borrow<matloom::CsrView, T>(*job));
  });
}

BENCH_EXPORT void multiply_sparse(SparseJob* job) {
  perform(*job, [&]<class T>(T /*unused*/) {
    const auto b = view_of(job->b, matloom::Device::cpu());
    const auto c = view_of(job->c, matloom::Device::cpu());
    if (job->coo) {
      matloom::matmul(borrow<matloom::CooView, T>(*job), b, c);
    } else {
      matloom::matmul(*static_cast<const matloom::SparseMatrix*>(job->prepared), b, c);
    }
  });
}

BENCH_EXPORT void release_sparse(SparseJob* job) {
  delete static_cast<matloom::SparseMatrix*>(job->prepared);
  job->prepared = nullptr;
}

}  // namespace bench
