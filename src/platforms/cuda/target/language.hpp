// How nvcc spells what gpu/device/intrinsics.hpp asks for.
#pragma once

#include <vector_types.h>

#define MATLOOM_TARGET cuda
#define MATLOOM_KERNEL(...) __global__ void __launch_bounds__(__VA_ARGS__)
#define MATLOOM_IN_PLACE __grid_constant__
#define MATLOOM_DEVICE __device__
#define MATLOOM_INLINE __device__ __forceinline__
#define MATLOOM_OUTLINE __device__ __noinline__
#define MATLOOM_PRAGMA(text) _Pragma(#text)
#define MATLOOM_UNROLL_BY(count) MATLOOM_PRAGMA(unroll(count))

namespace matloom::gpu::cuda {

inline constexpr int subgroup_lanes = 32;

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 800
inline constexpr bool has_engine = false;
#else
inline constexpr bool has_engine = true;
#endif

/// Turing has room for fewer threads than the chips before and after it.
#if __CUDA_ARCH__ == 750
inline constexpr int resident_threads_limit = 1024;
#else
inline constexpr int resident_threads_limit = 1536;
#endif

inline constexpr int shared_bytes_limit = 1 << 20;
inline constexpr bool has_f64 = true;
inline constexpr bool has_fixed_fragments = true;
inline constexpr bool has_subgroup_barriers = true;

template <class T>
using Given = T;

using LaneMask = unsigned;
using Chunk = uint4;

}  // namespace matloom::gpu::cuda
