// matloom as a sparse contender: a `SparseMatrix` made from CSR, or a borrowed COO view.
#include <exception>

#include "matloom/matloom.hpp"
#include "matloom_glue.hpp"
#include "sparse_job.hpp"

namespace bench {
namespace {

matloom::Device device_of(const SparseJob& job) {
  return job.on_gpu ? matloom::Device::cuda() : matloom::Device::cpu();
}

template <template <class, class> class Form, class T>
Form<T, SparseJob::Index> borrow(const SparseJob& job) {
  return {job.rows(),
          job.cols(),
          job.entries(),
          static_cast<const SparseJob::Index*>(job.row_data.data),
          static_cast<const SparseJob::Index*>(job.col_indices.data),
          static_cast<const T*>(job.values.data),
          /*base=*/0,
          device_of(job),
          job.trusted};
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
    job->prepared = new matloom::SparseMatrix(borrow<matloom::CsrView, T>(*job), job->stream);
  });
}

BENCH_EXPORT void multiply_sparse(SparseJob* job) {
  perform(*job, [&]<class T>(T /*unused*/) {
    const auto b = view_of(job->b, device_of(*job));
    const auto c = view_of(job->c, device_of(*job));
    if (job->coo) {
      matloom::matmul(borrow<matloom::CooView, T>(*job), b, c, {.stream = job->stream});
    } else {
      matloom::matmul(*static_cast<const matloom::SparseMatrix*>(job->prepared), b, c,
                      {.stream = job->stream});
    }
  });
}

BENCH_EXPORT void release_sparse(SparseJob* job) {
  delete static_cast<matloom::SparseMatrix*>(job->prepared);
  job->prepared = nullptr;
}

}  // namespace bench
