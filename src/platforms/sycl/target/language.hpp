// How SYCL spells what gpu/device/intrinsics.hpp asks for. The build compiles the kernels once for
// each MATLOOM_LANES, and the mma route's again with MATLOOM_FOR_CPU; see also target/xmx.hpp.
#pragma once

#include <cstdint>
#include <sycl/sycl.hpp>

#define MATLOOM_KERNEL(...) __attribute__((always_inline)) inline void
#define MATLOOM_IN_PLACE
#define MATLOOM_DEVICE
#define MATLOOM_INLINE __attribute__((always_inline)) inline
#define MATLOOM_OUTLINE
// icpx 2025.3 crashes on a count that depends on a generic lambda's parameter.
#define MATLOOM_UNROLL_BY(count)

#ifdef MATLOOM_FOR_CPU  // whose runtime would take minutes to compile the unrolled loops
#define MATLOOM_UNROLL_ENGINE _Pragma("nounroll")
#endif

namespace matloom::gpu::MATLOOM_TARGET {

inline constexpr int subgroup_lanes = MATLOOM_LANES;
inline constexpr bool has_engine = subgroup_lanes <= 16;
inline constexpr int shared_bytes_limit = 64 * 1024;
inline constexpr int resident_threads_limit = 1024;
inline constexpr bool has_fixed_fragments = false;
inline constexpr bool has_subgroup_barriers = false;
/// The GPUs whose engine needs 8 lanes, Alchemist's, are also those without f64.
inline constexpr bool has_f64 = subgroup_lanes != 8;

/// Most arguments are longer than the 2 KiB that Intel's GPUs allow for a kernel's parameters.
template <class T>
using Given = const T&;

using LaneMask = std::uint64_t;

struct alignas(16) Chunk {
  std::uint32_t words[4];
};

}  // namespace matloom::gpu::MATLOOM_TARGET
