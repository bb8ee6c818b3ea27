// The handlers are referred to weakly and never defined: ours would take over the reports of every
// other routine in the program's BLAS.
#include "blas/report.hpp"

#include <dlfcn.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string>
#include <string_view>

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

/// "DGEMM " for "cblas_dgemm".
std::string fortran_name(Routine routine) {
  if (!routine.cblas) return routine.name;
  std::string name;
  for (const char x : std::string_view(routine.name).substr(std::strlen("cblas_")))
    name += x == '_' ? x : static_cast<char>(x - 'a' + 'A');
  return name + ' ';
}

}  // namespace

// OpenBLAS sends every report to `xerbla_`, and its own prints a line and returns. It also has a
// `cblas_xerbla`, which it never calls, and which ends the process.
void report_illegal(Routine routine, Position position) {
  if (routine.cblas && is_own(cblas_xerbla, "cblas_xerbla")) {
    if (&RowMajorStrg != nullptr) RowMajorStrg = 0;
    cblas_xerbla(position.cblas, routine.name, "");
  } else if (xerbla_ != nullptr) {
    const std::string name = fortran_name(routine);
    xerbla_(name.c_str(), &position.fortran, name.size());
  } else {
    std::fprintf(stderr, "matloom: %s: argument %d has an illegal value; C is unchanged\n",
                 routine.name, routine.cblas ? position.cblas : position.fortran);
  }
}

void abort_with(Routine routine, const char* reason) {
  std::fprintf(stderr, "matloom: %s: %s\n", routine.name, reason);
  std::abort();
}

}  // namespace matloom::blas
