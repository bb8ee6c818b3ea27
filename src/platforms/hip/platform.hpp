// The platform over HIP's runtime.
#pragma once

#include "gpu/platform.hpp"
#include "platforms/hip/status.hpp"

namespace matloom::gpu::hip {

const Platform& platform();

inline hipStream_t as_stream(void* handle) { return static_cast<hipStream_t>(handle); }
inline hipEvent_t as_event(void* handle) { return static_cast<hipEvent_t>(handle); }

/// Makes a call of the runtime where nothing may throw, as in a deleter, and says whether it
/// succeeded. It needs no `DeviceScope`, and disturbs no capture.
template <class Call>
bool quietly(Device device, Call call) noexcept try {
  const RelaxedCapture relaxed(platform());
  const DeviceScope scope(platform(), device);
  return succeeded(call());
} catch (const std::exception&) {
  return false;
}

}  // namespace matloom::gpu::hip
