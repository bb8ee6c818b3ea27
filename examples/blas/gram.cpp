// An ordinary CBLAS program. The drop-in takes over its dgemm; its ddot stays with the other BLAS.
#include <cblas.h>

#include <cstdio>

int main() {
  const double a[] = {1, 2, 3, 4, 5, 6};
  double c[4];
  cblas_dgemm(CblasRowMajor, CblasNoTrans, CblasTrans, 2, 2, 3, 1.0, a, 3, a, 3, 0.0, c, 2);
  std::printf("A @ A.T: %g %g %g %g\n", c[0], c[1], c[2], c[3]);
  std::printf("sum of squares: %g\n", cblas_ddot(6, a, 1, a, 1));
}
