// Turns the statuses of HIP's runtime into `Error`s.
#pragma once

#include <hip/hip_runtime_api.h>

#include "core/fail.hpp"

namespace matloom::gpu::hip {

/// After a failure it clears the thread's record, or the program's next check would find ours.
inline bool succeeded(hipError_t status) {
  if (status == hipSuccess) return true;
  static_cast<void>(hipGetLastError());
  return false;
}

/// The parts of `action` complete "HIP could not ...".
template <class... Parts>
void check(hipError_t status, const Parts&... action) {
  if (succeeded(status)) return;
  const auto kind = status == hipErrorOutOfMemory ? Error::Kind::memory : Error::Kind::runtime;
  fail(kind, "HIP could not ", action..., ": ", hipGetErrorString(status));
}

}  // namespace matloom::gpu::hip
