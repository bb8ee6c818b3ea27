// The handlers are referred to weakly and never defined: ours would take over the reports of every
// other routine in the program's BLAS.
#include "blas/report.hpp"

#include <dlfcn.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>

extern "C" {
[[gnu::weak]] void xerbla_(const char* name, const int* position, std::size_t name_length);
[[gnu::weak]] void cblas_xerbla(int position, const char* name, const char* format, ...);
/// While this is set, netlib's `cblas_xerbla` exchanges the positions of M and N and of the two
/// leading dimensions, because its own row-major calls report them exchanged.
[[gnu::weak]] extern int RowMajorStrg;
}

namespace matloom::blas {
namespace {

/// Whether a handler comes before this library in the lookup order, and so is the program's own.
template <class Handler>
bool is_own(Handler* handler, const char* symbol) {
  return handler != nullptr && reinterpret_cast<void*>(handler) != dlsym(RTLD_NEXT, symbol);
}

/// Other libraries send CBLAS errors through `xerbla_` too, so a program may define only that.
bool prefers_cblas_handler() {
  if (cblas_xerbla == nullptr) return false;
  return is_own(cblas_xerbla, "cblas_xerbla") || !is_own(xerbla_, "xerbla_");
}

}  // namespace

void report_illegal(Routine routine, int position) {
  if (!routine.cblas) --position;  // Fortran has no layout argument
  if (routine.cblas && prefers_cblas_handler()) {
    if (&RowMajorStrg != nullptr) RowMajorStrg = 0;
    cblas_xerbla(position, routine.name, "");
  } else if (xerbla_ != nullptr) {
    xerbla_(routine.name, &position, std::strlen(routine.name));
  } else {
    std::fprintf(stderr, "matloom: %s: argument %d has an illegal value; C is unchanged\n",
                 routine.name, position);
  }
}

void abort_with(Routine routine, const char* reason) {
  std::fprintf(stderr, "matloom: %s: %s\n", routine.name, reason);
  std::abort();
}

}  // namespace matloom::blas
