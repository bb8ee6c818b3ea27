// The BLAS's calls, free of element type and of calling convention. Options are in the letters of
// the Fortran interface, in capitals; any other letter is an illegal value.
#pragma once

#include <complex>
#include <cstdint>
#include <optional>

#include "blas/report.hpp"
#include "matloom/types.hpp"

namespace matloom::blas {

struct Stored {
  const void* data;
  std::int64_t ld;          ///< the leading dimension
  std::int64_t stride = 0;  ///< from one batch item to the next
};

struct Gemm {
  DType type;
  char layout;   ///< 'C'olumn-major or 'R'ow-major
  char trans_a;  ///< 'N'one, 'T'ranspose, 'C'onjugate transpose, or 'R' to conjugate only
  char trans_b;
  int m;
  int n;
  int k;
  std::complex<double> alpha;
  Stored a;
  Stored b;
  std::complex<double> beta;
  Stored c;
  std::optional<int> batch{};
};

/// syrk or herk.
struct RankK {
  DType type;
  bool hermitian;
  char layout;
  char uplo;  ///< 'U'pper or 'L'ower
  char trans;
  int n;
  int k;
  std::complex<double> alpha;
  Stored a;
  std::complex<double> beta;
  Stored c;
};

/// Computes C, or reports the first illegal argument and leaves C untouched.
void run(Routine routine, const Gemm& call);
void run(Routine routine, const RankK& call);

}  // namespace matloom::blas
