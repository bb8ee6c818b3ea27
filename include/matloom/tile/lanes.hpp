// In device code a tile belongs to the lanes of a warp, a wavefront or a sub-group. This is how
// they find their place and pass values to each other under CUDA, HIP and SYCL.
#pragma once

#include <cstdint>

#include "matloom/tile/common.hpp"

#if defined(__SYCL_DEVICE_ONLY__)
#include <sycl/sycl.hpp>
#endif

namespace matloom::detail {

#if defined(__CUDA_ARCH__)

__device__ __forceinline__ int lane_index() {
  int lane;
  asm("mov.u32 %0, %%laneid;" : "=r"(lane));
  __builtin_assume(lane >= 0 && lane < 32);
  return lane;
}
__device__ __forceinline__ constexpr int fewest_lanes() { return 32; }

template <class T>
__device__ __forceinline__ T from_lane(T value, int lane) {
  unsigned long long bits = 0;
  __builtin_memcpy(&bits, &value, sizeof value);
  bits = __shfl_sync(~0U, bits, lane);
  __builtin_memcpy(&value, &bits, sizeof value);
  return value;
}

#elif defined(__SYCL_DEVICE_ONLY__)

inline sycl::sub_group sub_group() { return sycl::ext::oneapi::this_work_item::get_sub_group(); }
inline int lane_index() { return static_cast<int>(sub_group().get_local_linear_id()); }
inline int fewest_lanes() { return static_cast<int>(sub_group().get_local_linear_range()); }

template <class T>
T from_lane(T value, int lane) {
  return sycl::select_from_group(sub_group(), value, lane);
}

#elif defined(__AMDGCN__)

/// The instructions count the lanes below this one, in each half of a wavefront of 64.
MATLOOM_TILE_INLINE int lane_index() {
  return static_cast<int>(__builtin_amdgcn_mbcnt_hi(~0U, __builtin_amdgcn_mbcnt_lo(~0U, 0)));
}
MATLOOM_TILE_INLINE constexpr int fewest_lanes() { return 32; }

/// The instruction moves four bytes, and counts lanes in bytes.
template <class T>
MATLOOM_TILE_INLINE T from_lane(T value, int lane) {
  int words[(sizeof value + 3) / 4] = {};
  __builtin_memcpy(words, &value, sizeof value);
  for (int& word : words) word = __builtin_amdgcn_ds_bpermute(4 * lane, word);
  __builtin_memcpy(static_cast<void*>(&value), words, sizeof value);
  return value;
}

#endif

/// Around a store, so that the lanes see each other's elements as one thread would.
MATLOOM_TILE_INLINE void order_lanes() {
#if defined(__CUDA_ARCH__)
  __syncwarp();
#elif defined(__SYCL_DEVICE_ONLY__)
  sycl::group_barrier(sub_group());
#elif defined(__AMDGCN__)
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "wavefront");
  __builtin_amdgcn_wave_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "wavefront");
#endif
}

}  // namespace matloom::detail
