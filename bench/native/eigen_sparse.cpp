// Eigen as a sparse contender: a map of the CSR arrays, whose rows it shares among OpenMP threads.
#include <Eigen/SparseCore>

#include "sparse_job.hpp"

namespace bench {
namespace {

template <class T, class Dense>
void product(const SparseJob& job) {
  using Index = SparseJob::Index;
  using Map = Eigen::Map<Dense, Eigen::Aligned64>;
  const Eigen::Map<const Eigen::SparseMatrix<T, Eigen::RowMajor, Index>> a(
      job.rows(), job.cols(), job.entries(), static_cast<const Index*>(job.row_data.data),
      static_cast<const Index*>(job.col_indices.data), static_cast<const T*>(job.values.data));
  const Map b(static_cast<T*>(job.b.data), job.cols(), job.width());
  Map(static_cast<T*>(job.c.data), job.rows(), job.width()).noalias() = a * b;
}

}  // namespace

BENCH_EXPORT void multiply_sparse(const SparseJob* job) {
  job->with_type([&]<class T>(T /*unused*/) {
    if (job->width() == 1) {  // NOLINT(bugprone-branch-clone): the types differ
      product<T, Eigen::Matrix<T, Eigen::Dynamic, 1>>(*job);
    } else {
      product<T, Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>>(*job);
    }
  });
}

}  // namespace bench
