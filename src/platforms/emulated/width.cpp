// The function through which the host finds each copy of the kernels.
#include "gpu/device/entries.hpp"

namespace matloom::gpu {

template <>
const Kernels& emulated::kernels_for<MATLOOM_LANES>() {
  return MATLOOM_TARGET::kernels();
}

}  // namespace matloom::gpu
