// The functions through which the host finds each copy of the kernels.
#include "gpu/device/entries.hpp"
#include "platforms/sycl/probe.hpp"

namespace matloom::gpu {

template <>
oneapi::EngineCopy oneapi::engine_copy<MATLOOM_LANES, oneapi::EngineKind::MATLOOM_ENGINE>() {
  return {MATLOOM_TARGET::kernel_for, MATLOOM_TARGET::engine_works};
}

#ifndef MATLOOM_FOR_CPU
template <>
const Kernels& oneapi::kernels_for<MATLOOM_LANES>() {
  return MATLOOM_TARGET::kernels();
}
#endif

}  // namespace matloom::gpu
