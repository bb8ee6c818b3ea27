// MKL's inspector-executor routines as a contender. They take scalars and structures by value,
// which the common timing loop cannot pass. Python finds the library, so none is needed to build.
#include <dlfcn.h>

#include <string>

#include "sparse_job.hpp"

namespace bench {
namespace {

// The values of MKL's enumerations.
constexpr int zero_based = 0;
constexpr int not_transposed = 10;
constexpr int aggressive_memory = 81;
constexpr int row_major = 101;
struct Description {
  int type = 20;      // general
  int triangle = 42;  // both
  int diagonal = 50;  // as stored
};

constexpr int expected_calls = 1'000'000;  // enough to repay any analysis

struct Prepared {
  void* library;
  void* matrix = nullptr;
  void* product = nullptr;

  [[nodiscard]] void* routine(const std::string& name) const {
    return dlsym(library, ("mkl_sparse_" + name).c_str());
  }
};

/// Calls a routine whose parameters have exactly these types, unless an earlier call failed.
template <class... Arguments>
void call(SparseJob& job, void* routine, Arguments... arguments) {
  static std::string message;
  if (job.error != nullptr) return;
  if (const int status = reinterpret_cast<int (*)(Arguments...)>(routine)(arguments...)) {
    message = "MKL's sparse status " + std::to_string(status);
    job.error = message.c_str();
  }
}

std::string prefix(matloom::DType type) {
  switch (type) {
    case matloom::DType::f32: return "s_";
    case matloom::DType::f64: return "d_";
    case matloom::DType::c64: return "c_";
    default: return "z_";
  }
}

void optimize(SparseJob& job, const Prepared& mkl) {
  if (job.width() == 1) {
    call(job, mkl.routine("set_mv_hint"), mkl.matrix, not_transposed, Description{},
         expected_calls);
  } else {
    call(job, mkl.routine("set_mm_hint"), mkl.matrix, not_transposed, Description{}, row_major,
         static_cast<int>(job.width()), expected_calls);
  }
  call(job, mkl.routine("set_memory_hint"), mkl.matrix, aggressive_memory);
  call(job, mkl.routine("optimize"), mkl.matrix);
}

}  // namespace

/// COO is left in place. CSR is optimised for the job's width. `library` comes from `dlopen`.
BENCH_EXPORT void prepare_sparse(SparseJob* job, void* library) {
  auto* mkl = new Prepared{library};
  job->prepared = mkl;
  const std::string type = prefix(job->values.type());
  mkl->product = mkl->routine(type + (job->width() == 1 ? "mv" : "mm"));
  const auto rows = static_cast<int>(job->rows());
  const auto cols = static_cast<int>(job->cols());
  auto* row_data = static_cast<SparseJob::Index*>(job->row_data.data);
  if (job->coo) {
    call(*job, mkl->routine(type + "create_coo"), &mkl->matrix, zero_based, rows, cols,
         static_cast<int>(job->entries()), row_data, job->col_indices.data, job->values.data);
  } else {
    call(*job, mkl->routine(type + "create_csr"), &mkl->matrix, zero_based, rows, cols, row_data,
         row_data + 1, job->col_indices.data, job->values.data);
    optimize(*job, *mkl);
  }
}

BENCH_EXPORT void multiply_sparse(SparseJob* job) {
  const auto& mkl = *static_cast<const Prepared*>(job->prepared);
  const auto n = static_cast<int>(job->width());
  job->with_type([&]<class T>(T zero) {
    if (n == 1) {
      call(*job, mkl.product, not_transposed, T{1}, mkl.matrix, Description{}, job->b.data, zero,
           job->c.data);
    } else {
      call(*job, mkl.product, not_transposed, T{1}, mkl.matrix, Description{}, row_major,
           job->b.data, n, n, zero, job->c.data, n);
    }
  });
}

BENCH_EXPORT void release_sparse(SparseJob* job) {
  if (const auto* mkl = static_cast<const Prepared*>(job->prepared)) {
    call(*job, mkl->routine("destroy"), mkl->matrix);
    delete mkl;
    job->prepared = nullptr;
  }
}

}  // namespace bench
