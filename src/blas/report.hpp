// How a routine that returns nothing says that it could not compute C.
#pragma once

namespace matloom::blas {

struct Routine {
  const char* name;  ///< as a handler expects it: "DGEMM " or "cblas_dgemm"
  bool cblas;
};

/// Of an argument, counted from 1.
struct Position {
  int cblas;
  int fortran;  ///< in the column-major call that a CBLAS call stands for; 0 for its layout
};

/// Calls the error handler of the program or of its other BLAS, or prints a line if there is none.
void report_illegal(Routine routine, Position position);

/// Ends the process, for a failure that the BLAS has no way to report, such as a lack of memory. If
/// we returned, the caller would take the old C for the result.
[[noreturn]] void abort_with(Routine routine, const char* reason);

}  // namespace matloom::blas
