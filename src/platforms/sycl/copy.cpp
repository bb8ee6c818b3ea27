// The function through which the host finds each copy of the kernels.
#include "gpu/device/entries.hpp"

namespace matloom::gpu {

#ifdef MATLOOM_ENGINE_MODEL
template <>
Kernel oneapi::modelled_kernel<MATLOOM_LANES>(const MmaArguments& args) {
  return MATLOOM_TARGET::kernel_for(args);
}
#else
template <>
const Kernels& oneapi::kernels_for<MATLOOM_LANES>() {
  return MATLOOM_TARGET::kernels();
}
#endif

}  // namespace matloom::gpu
