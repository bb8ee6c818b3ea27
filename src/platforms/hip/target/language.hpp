// How Clang spells what gpu/device/intrinsics.hpp asks for under HIP. The build sets MATLOOM_LANES,
// and compiles the kernels once for each chip and their host's side once for each width.
#pragma once

#include <hip/hip_runtime_api.h>

#include <cstdint>
#include <type_traits>

#include "platforms/hip/chips.hpp"

#if MATLOOM_LANES == 64
#define MATLOOM_TARGET hip64
#else
#define MATLOOM_TARGET hip32
#endif

#define MATLOOM_KERNEL(...) \
  __attribute__((global, amdgpu_flat_work_group_size(1, most_threads(__VA_ARGS__)))) void
#define MATLOOM_IN_PLACE
#define MATLOOM_INLINE __attribute__((device, always_inline)) inline
// Clang hides a function of the device alone from traits such as `std::invoke_result`.
#define MATLOOM_DEVICE __attribute__((host, device, always_inline))
// A call that took the address of a kernel's arguments would make each thread copy them all.
#define MATLOOM_OUTLINE MATLOOM_DEVICE
#define MATLOOM_PRAGMA(text) _Pragma(#text)
#define MATLOOM_UNROLL_BY(count) MATLOOM_PRAGMA(unroll count)

namespace matloom::gpu::MATLOOM_TARGET {

/// The counts of resident blocks suit NVIDIA's registers, and here would only cause spills.
constexpr int most_threads(int threads, int /*resident*/ = 1) { return threads; }

inline constexpr int subgroup_lanes = MATLOOM_LANES;
inline constexpr hip::Family family = detail::amd::compiled_family;

#if defined(__HIP_DEVICE_COMPILE__)
static_assert(hip::family_of(__amdgcn_processor__) == family &&
                  hip::lanes_of(__amdgcn_processor__) == subgroup_lanes,
              "the host would plan for another chip than this");
#endif

inline constexpr bool has_engine = family != hip::Family::none;
inline constexpr int resident_threads_limit = 2048;
inline constexpr int shared_bytes_limit = hip::block_shared_bytes;
inline constexpr bool has_f64 = true;
inline constexpr bool has_fixed_fragments = true;
inline constexpr bool has_subgroup_barriers = false;

template <class T>
using Given = T;

using LaneMask = std::conditional_t<subgroup_lanes == 64, std::uint64_t, std::uint32_t>;

struct alignas(16) Chunk {
  std::uint32_t words[4];
};

}  // namespace matloom::gpu::MATLOOM_TARGET
