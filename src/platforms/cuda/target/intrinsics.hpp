// The functions of gpu/device/intrinsics.hpp on NVIDIA's GPUs.
#pragma once

namespace matloom::gpu::cuda {

inline constexpr unsigned all_lanes = ~0U;

template <auto Function>
const void* entry_of() {
  return reinterpret_cast<const void*>(Function);
}

MATLOOM_INLINE unsigned thread_id() { return threadIdx.x; }
MATLOOM_INLINE unsigned block_id() { return blockIdx.x; }
MATLOOM_INLINE unsigned block_size() { return blockDim.x; }
MATLOOM_INLINE unsigned grid_size() { return gridDim.x; }

MATLOOM_INLINE void sync_block() { __syncthreads(); }
MATLOOM_INLINE void or_in_shared(unsigned* word, unsigned bits) { atomicOr(word, bits); }
MATLOOM_INLINE void max_in_shared(unsigned* word, unsigned value) { atomicMax(word, value); }

MATLOOM_INLINE bool any_in_block(bool condition) { return __syncthreads_or(condition) != 0; }

template <int Barrier>
MATLOOM_INLINE void sync_subgroups(int threads) {
  asm volatile("barrier.sync %0, %1;" ::"n"(Barrier), "r"(threads) : "memory");
}

MATLOOM_INLINE void sync_lanes() { __syncwarp(); }
MATLOOM_INLINE unsigned shuffle_xor(unsigned word, int mask) {
  return __shfl_xor_sync(all_lanes, word, mask);
}
MATLOOM_INLINE unsigned shuffle_up(unsigned word, int distance) {
  return __shfl_up_sync(all_lanes, word, distance);
}
MATLOOM_INLINE int uniform(int value) { return __shfl_sync(all_lanes, value, 0); }
MATLOOM_INLINE LaneMask ballot(bool condition) { return __ballot_sync(all_lanes, condition); }

// From Hopper on, each kernel of a call but the first starts early, which hides the gap between
// them. In a kernel that was launched the ordinary way these two do nothing.

MATLOOM_INLINE void wait_for_earlier_kernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

MATLOOM_INLINE void admit_next_kernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

MATLOOM_INLINE char* shared_memory() {
  extern __shared__ __align__(128) char block_memory[];
  return block_memory;
}

template <class T>
MATLOOM_INLINE T& shared_object() {
  __shared__ T object;
  return object;
}

MATLOOM_INLINE unsigned shared_address(const void* pointer) {
  return static_cast<unsigned>(__cvta_generic_to_shared(pointer));
}
MATLOOM_INLINE void* shared_pointer(unsigned address) { return __cvta_shared_to_generic(address); }

/// Before Ampere, and below 4 bytes, this is a plain load and store. Only a copy of 16 bytes can
/// bypass L1.
template <Cache Level, class T>
MATLOOM_INLINE void copy_async(T* shared, const T* global) {
  if constexpr (!has_engine || sizeof(T) < 4) {
    *shared = *global;
  } else if constexpr (sizeof(T) == 16 && Level == Cache::l2) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(shared_address(shared)),
                 "l"(global)
                 : "memory");
  } else {
    asm volatile("cp.async.ca.shared.global [%0], [%1], %2;" ::"r"(shared_address(shared)),
                 "l"(global), "n"(sizeof(T))
                 : "memory");
  }
}

MATLOOM_INLINE void wait_for_copies() {
  if constexpr (has_engine) asm volatile("cp.async.wait_all;" ::: "memory");
}

template <int Bytes>
MATLOOM_INLINE void copy_or_zero(unsigned to, const void* from, int valid) {
  if constexpr (Bytes == 16) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(to), "l"(from), "r"(valid));
  } else {
    asm volatile("cp.async.ca.shared.global [%0], [%1], %2, %3;" ::"r"(to), "l"(from), "n"(Bytes),
                 "r"(valid));
  }
}

template <int Bytes>
MATLOOM_INLINE void copy_whole_or_zero(unsigned to, const void* from, bool reads) {
#define MATLOOM_COPY(cache)                                           \
  asm volatile("{.reg .pred p; setp.eq.b32 p, %3, 0; cp.async." cache \
               ".shared.global [%0], [%1], %2, p;}" ::"r"(to),        \
               "l"(from), "n"(Bytes), "r"(int{reads}))
  if constexpr (Bytes == 16) {
    MATLOOM_COPY("cg");
  } else {
    MATLOOM_COPY("ca");
  }
#undef MATLOOM_COPY
}

MATLOOM_INLINE void close_copy_group() { asm volatile("cp.async.commit_group;"); }

template <int Pending>
MATLOOM_INLINE void wait_for_copy_groups() {
  asm volatile("cp.async.wait_group %0;" ::"n"(Pending) : "memory");
}

/// The type of that size for which CUDA has loads and stores with hints.
template <class T>
using Raw = std::conditional_t<
    sizeof(T) == 16, uint4,
    std::conditional_t<sizeof(T) == 8,
                       std::conditional_t<std::is_class_v<T>, uint2, unsigned long long>,
                       std::conditional_t<sizeof(T) == 4, unsigned, unsigned short>>>;

template <class T>
MATLOOM_INLINE T load_constant(const T* from) {
  return detail::bit_cast<T>(__ldg(reinterpret_cast<const Raw<T>*>(from)));
}

template <class T>
MATLOOM_INLINE T load_once(const T* from) {
  return detail::bit_cast<T>(__ldcs(reinterpret_cast<const Raw<T>*>(from)));
}

/// Takes no room in the L1 cache, and brings what follows into the L2.
MATLOOM_INLINE Chunk load_streamed(const Chunk* from) {
#if __CUDA_ARCH__ >= 800
  Chunk x;
  asm volatile("ld.global.nc.L1::no_allocate.L2::256B.v4.u32 {%0, %1, %2, %3}, [%4];"
               : "=r"(x.x), "=r"(x.y), "=r"(x.z), "=r"(x.w)
               : "l"(from));
  return x;
#else
  return __ldg(from);
#endif
}

template <class T>
MATLOOM_INLINE void store_once(T* to, const T& value) {
  __stcs(reinterpret_cast<Raw<T>*>(to), detail::bit_cast<Raw<T>>(value));
}

MATLOOM_INLINE void prefetch_to_l2(const void* address) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
}

MATLOOM_INLINE int count_bits(LaneMask mask) { return __popc(mask); }
MATLOOM_INLINE int highest_bit(LaneMask mask) { return 31 - __clz(static_cast<int>(mask)); }
MATLOOM_INLINE int lowest_bit(unsigned word) { return __ffs(static_cast<int>(word)) - 1; }
MATLOOM_INLINE unsigned multiply_high(unsigned x, unsigned y) { return __umulhi(x, y); }
MATLOOM_INLINE unsigned bits_from(unsigned low, unsigned high, unsigned first) {
  return __funnelshift_r(low, high, first);
}
MATLOOM_INLINE unsigned join_halves(unsigned low, unsigned high) {
  return __byte_perm(low, high, 0x5410);
}

MATLOOM_INLINE float widen(f16 x) {
  float wide;
  asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(x.bits));
  return wide;
}

template <class Half>
MATLOOM_INLINE std::uint32_t narrow_pair(float low, float high) {
#if __CUDA_ARCH__ >= 800
  std::uint32_t pair;
  if constexpr (std::is_same_v<Half, f16>) {
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  } else {
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  }
  return pair;
#else
  return Half(low).bits | std::uint32_t{Half(high).bits} << 16;
#endif
}

/// Ties go to even from Hopper on, as they do in TMA, and away from zero before.
MATLOOM_INLINE std::uint32_t narrow_to_tf32(float x) {
  std::uint32_t rounded;
#if __CUDA_ARCH__ >= 900
  asm("cvt.rn.tf32.f32 %0, %1;" : "=r"(rounded) : "f"(x));
#else
  asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(rounded) : "f"(x));
#endif
  return rounded;
}

MATLOOM_INLINE int opaque(int offset) {
  asm("" : "+r"(offset));
  return offset;
}

template <class T>
MATLOOM_INLINE void keep(T*& pointer) {
  asm volatile("" : "+l"(pointer));
}

template <class T>
MATLOOM_INLINE const T* indexed(const T* base, int index, int bytes) {
  const T* address;
  asm volatile("mad.wide.s32 %0, %1, %2, %3;" : "=l"(address) : "r"(index), "r"(bytes), "l"(base));
  return address;
}

}  // namespace matloom::gpu::cuda
