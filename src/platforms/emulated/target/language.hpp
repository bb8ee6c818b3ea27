// What gpu/device/intrinsics.hpp asks for, in plain C++. For each copy of the kernels the build
// sets MATLOOM_TARGET and MATLOOM_LANES, and MATLOOM_CHIP if it stands for one of AMD's.
#pragma once

#include <cstdint>

#include "platforms/hip/chips.hpp"

#define MATLOOM_KERNEL(...) void
#define MATLOOM_IN_PLACE
#define MATLOOM_DEVICE
#define MATLOOM_INLINE inline
#define MATLOOM_OUTLINE
#define MATLOOM_UNROLL_BY(count)

namespace matloom::gpu::MATLOOM_TARGET {

inline constexpr int subgroup_lanes = MATLOOM_LANES;
inline constexpr bool has_engine = true;
inline constexpr int resident_threads_limit = 1024;

inline constexpr bool has_f64 = true;
inline constexpr bool has_fixed_fragments = true;
#ifdef MATLOOM_CHIP
inline constexpr hip::Family family = hip::family_of(MATLOOM_CHIP);
inline constexpr bool has_subgroup_barriers = false;
inline constexpr int shared_bytes_limit = hip::block_shared_bytes;
#else
inline constexpr bool has_subgroup_barriers = true;
inline constexpr int shared_bytes_limit = 1 << 20;
#endif

template <class T>
using Given = T;

using LaneMask = std::uint64_t;

struct alignas(16) Chunk {
  std::uint32_t words[4];
};

}  // namespace matloom::gpu::MATLOOM_TARGET
