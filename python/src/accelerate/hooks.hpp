// The functions that `accelerate()` puts in the place of a host library's own. Each reads the call,
// asks the cost model, and either multiplies or passes the call on unchanged. A call that matloom
// refuses is passed on too, so every error is the host's.
#pragma once

#include "accelerate/request.hpp"
#include "interpreter.hpp"

namespace matloom::python {

void add_hooks(nb::module_& parent);

namespace accelerate {

inline constexpr Verdict unsupported{false, "matloom does not take these operands"};
inline constexpr Verdict refused{false, "matloom refused it"};

/// Sets `threads` and `host_spins` for a product of NumPy's or SciPy's, by NumPy's BLAS.
void note_blas_threads(Request& request);

void add_numpy_hooks(nb::module_& module);
void add_scipy_hooks(nb::module_& module);
void add_torch_hooks(nb::module_& module);

}  // namespace accelerate
}  // namespace matloom::python
