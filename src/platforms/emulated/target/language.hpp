// What gpu/device/intrinsics.hpp asks for, in plain C++. The build sets MATLOOM_LANES, and compiles
// the kernels once for each width.
#pragma once

#include <cstdint>

#define MATLOOM_JOIN(x, y) x##y
#define MATLOOM_NAMED_FOR(lanes) MATLOOM_JOIN(emulated, lanes)
#define MATLOOM_TARGET MATLOOM_NAMED_FOR(MATLOOM_LANES)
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
inline constexpr bool has_subgroup_barriers = true;

template <class T>
using Given = T;

using LaneMask = std::uint64_t;

struct alignas(16) Chunk {
  std::uint32_t words[4];
};

}  // namespace matloom::gpu::MATLOOM_TARGET
