// What lets one function be compiled for the host and, under CUDA or HIP, for the device.
#pragma once

#if defined(__CUDACC__)
#define MATLOOM_HOST_DEVICE __host__ __device__
#elif defined(__HIP__)
#define MATLOOM_HOST_DEVICE __attribute__((host, device))
#else
#define MATLOOM_HOST_DEVICE
#endif

// Put before a host-and-device template, this lets it call a function that exists on only one of
// the two. nvcc would otherwise warn.
#if defined(__NVCC__)
#define MATLOOM_ANY_CALLEE _Pragma("nv_exec_check_disable")
#else
#define MATLOOM_ANY_CALLEE
#endif

namespace matloom::detail {

/// `std::bit_cast` is a host function to nvcc.
template <class To, class From>
MATLOOM_HOST_DEVICE constexpr To bit_cast(const From& from) {
  return __builtin_bit_cast(To, from);
}

}  // namespace matloom::detail
