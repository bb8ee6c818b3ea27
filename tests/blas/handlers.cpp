// A program with its own error handler, of one kind or both, that makes illegal calls.
#include <cstdio>

#include "prototypes.hpp"

#ifdef OWN_XERBLA
extern "C" void xerbla_(const char* name, const int* position, std::size_t length) {
  std::printf("xerbla(%.*s,%d) ", static_cast<int>(length), name, *position);
}
#endif

#ifdef OWN_CBLAS_XERBLA
extern "C" void cblas_xerbla(int position, const char* name, const char* /*format*/, ...) {
  std::printf("cblas_xerbla(%s,%d) ", name, position);
}
#endif

int main() {
  const double x[6] = {1, 1, 1, 1, 1, 1};
  double c[6] = {7};
  cblas_dgemm(row_major, no_trans, no_trans, -1, 1, 1, 1, x, 1, x, 1, 0, c, 1);
  cblas_dgemm(row_major, no_trans, no_trans, 1, 1, 2, 1, x, 1, x, 1, 0, c, 1);
#ifdef OWN_XERBLA
  const int one = 1, zero = 0;
  dgemm_("N", "N", &one, &one, &one, x, x, &one, x, &one, x, c, &zero);
#endif
  std::printf("C=%g\n", c[0]);
}
