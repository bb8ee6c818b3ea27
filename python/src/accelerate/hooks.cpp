#include "accelerate/hooks.hpp"

#include <dlfcn.h>

#include "accelerate/model.hpp"
#include "accelerate/report.hpp"
#include "cpu/executor.hpp"

namespace matloom::python {
namespace accelerate {
namespace {

/// Set before any hook is, and not again.
int (*blas_threads)() = nullptr;
bool blas_spins = false;

/// `extension` is the path of a loaded library that links the BLAS.
void find_blas(const char* extension, bool has_short_spin) {
  void* const library = dlopen(extension, RTLD_LAZY | RTLD_NOLOAD);
  if (blas_threads != nullptr || library == nullptr) return;
  blas_spins = true;
  for (const std::string name :
       {"scipy_openblas_get_num_threads64_", "scipy_openblas_get_num_threads",
        "openblas_get_num_threads64_", "openblas_get_num_threads", "MKL_Get_Max_Threads",
        "flexiblas_get_num_threads"}) {
    blas_threads = reinterpret_cast<int (*)()>(dlsym(library, name.c_str()));
    if (blas_threads == nullptr) continue;
    blas_spins = !has_short_spin || name.find("openblas") == std::string::npos;
    return;
  }
}

}  // namespace

void note_blas_threads(Request& request) {
  request.threads = blas_threads == nullptr ? cpu::max_threads : std::max(blas_threads(), 1);
  request.host_spins = blas_spins && request.threads > 1;
}

}  // namespace accelerate

void add_hooks(nb::module_& parent) {
  nb::module_ module = parent.def_submodule("hooks");
  module.def("find_blas", accelerate::find_blas);
  module.def("claim_all", [](bool on) { accelerate::claims_all = on; });
  accelerate::add_report(module);
  accelerate::add_numpy_hooks(module);
  accelerate::add_scipy_hooks(module);
  accelerate::add_torch_hooks(module);
}

}  // namespace matloom::python
