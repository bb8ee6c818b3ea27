// The functions of gpu/device/intrinsics.hpp on AMD's GPUs. They use Clang's builtins alone, so the
// build needs none of ROCm's device libraries.
#pragma once

// Hints would hide from Clang which memory an address is in.
#include "gpu/device/no_hints.hpp"

namespace matloom::gpu::MATLOOM_TARGET {

template <auto Function>
const void* entry_of() {
  return reinterpret_cast<const void*>(Function);
}

MATLOOM_INLINE unsigned thread_id() { return __builtin_amdgcn_workitem_id_x(); }
MATLOOM_INLINE unsigned block_id() { return __builtin_amdgcn_workgroup_id_x(); }
MATLOOM_INLINE unsigned block_size() { return __builtin_amdgcn_workgroup_size_x(); }
/// AMD counts a grid in threads.
MATLOOM_INLINE unsigned grid_size() { return __builtin_amdgcn_grid_size_x() / block_size(); }

/// The barrier alone would not order the accesses to memory.
MATLOOM_INLINE void sync_block() {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
  __builtin_amdgcn_s_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}

template <class T>
MATLOOM_INLINE T& shared_object() {
  __attribute__((shared)) static T object;
  return object;
}

MATLOOM_INLINE void or_in_shared(unsigned* word, unsigned bits) {
  __hip_atomic_fetch_or(word, bits, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_WORKGROUP);
}
MATLOOM_INLINE void max_in_shared(unsigned* word, unsigned value) {
  __hip_atomic_fetch_max(word, value, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_WORKGROUP);
}

MATLOOM_INLINE bool any_in_block(bool condition) {
  struct Votes {
    bool of[max_block_threads / subgroup_lanes];
  };
  Votes& votes = shared_object<Votes>();
  const bool own = ballot(condition) != 0;
  if (lane_id() == 0) votes.of[subgroup_id()] = own;
  sync_block();
  const bool any = ballot(lane_id() * subgroup_lanes < block_size() && votes.of[lane_id()]) != 0;
  sync_block();  // or the next call could change a vote before all have read it
  return any;
}

/// The instruction counts lanes in bytes.
MATLOOM_INLINE unsigned word_of_lane(unsigned word, unsigned lane) {
  return __builtin_amdgcn_ds_bpermute(static_cast<int>(4 * lane), static_cast<int>(word));
}
MATLOOM_INLINE unsigned shuffle_xor(unsigned word, int mask) {
  return word_of_lane(word, lane_id() ^ mask);
}
MATLOOM_INLINE unsigned shuffle_up(unsigned word, int distance) {
  return word_of_lane(word, lane_id() < distance ? lane_id() : lane_id() - distance);
}
MATLOOM_INLINE void sync_lanes() {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "wavefront");
  __builtin_amdgcn_wave_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "wavefront");
}
MATLOOM_INLINE int uniform(int value) { return __builtin_amdgcn_readfirstlane(value); }
MATLOOM_INLINE LaneMask ballot(bool condition) {
#if MATLOOM_LANES == 64
  return __builtin_amdgcn_ballot_w64(condition);
#else
  return __builtin_amdgcn_ballot_w32(condition);
#endif
}

// A stream's kernels do not overlap.
MATLOOM_INLINE void wait_for_earlier_kernel() {}
MATLOOM_INLINE void admit_next_kernel() {}

MATLOOM_INLINE char* shared_memory() {
  extern __attribute__((shared, aligned(128))) char block_memory[];
  return block_memory;
}

// Pointers that tell the compiler which memory they are in. Only C's casts make them.
template <class T>
using InGlobal = __attribute__((address_space(1))) T*;
template <class T>
using InShared = __attribute__((address_space(3))) T*;

MATLOOM_INLINE unsigned shared_address(const void* pointer) {
  return static_cast<unsigned>(reinterpret_cast<std::uintptr_t>((InShared<const void>)pointer));
}
MATLOOM_INLINE void* shared_pointer(unsigned address) {
  return (void*)reinterpret_cast<InShared<void>>(std::uintptr_t{address});
}

/// So many bytes as a type that one instruction moves.
template <int Bytes>
struct Moved {
  using Type = std::uint32_t __attribute__((vector_size(Bytes)));
};
template <>
struct Moved<2> {
  using Type = std::uint16_t;
};
template <int Bytes>
using Raw = typename Moved<Bytes>::Type;

template <int Bytes>
MATLOOM_INLINE Raw<Bytes> load_raw(const void* from) {
  return *(InGlobal<const Raw<Bytes>>)from;
}

// Copies to shared memory pass through registers here, so there is never one to wait for.

template <Cache Level, class T>
MATLOOM_INLINE void copy_async(T* shared, const T* global) {
  *shared = *global;
}
MATLOOM_INLINE void wait_for_copies() {}
MATLOOM_INLINE void close_copy_group() {}
template <int Pending>
MATLOOM_INLINE void wait_for_copy_groups() {}

/// A copy that must not read its source reads this. With a branch instead, each of a thread's loads
/// would have to arrive before the next could start.
__attribute__((device)) static Chunk zero_chunk;

template <int Bytes>
MATLOOM_INLINE void copy_or_zero(unsigned to, const void* from, int valid) {
  Raw<Bytes> words = load_raw<Bytes>(valid != 0 ? from : &zero_chunk);
#pragma unroll
  for (int i = 0; i < Bytes / 4; ++i) {
    const int kept = max(valid - 4 * i, 0);
    if (kept < 4) words[i] &= (1U << 8 * kept) - 1;
  }
  *static_cast<Raw<Bytes>*>(shared_pointer(to)) = words;
}

template <int Bytes>
MATLOOM_INLINE void copy_whole_or_zero(unsigned to, const void* from, bool reads) {
  *static_cast<Raw<Bytes>*>(shared_pointer(to)) = load_raw<Bytes>(reads ? from : &zero_chunk);
}

template <class T>
MATLOOM_INLINE T load_constant(const T* from) {
  return detail::bit_cast<T>(load_raw<sizeof(T)>(from));
}
template <class T>
MATLOOM_INLINE T load_once(const T* from) {
  return detail::bit_cast<T>(__builtin_nontemporal_load((InGlobal<const Raw<sizeof(T)>>)from));
}
MATLOOM_INLINE Chunk load_streamed(const Chunk* from) { return load_once(from); }
template <class T>
MATLOOM_INLINE void store_once(T* to, const T& value) {
  __builtin_nontemporal_store(detail::bit_cast<Raw<sizeof(T)>>(value),
                              (InGlobal<Raw<sizeof(T)>>)to);
}
MATLOOM_INLINE void prefetch_to_l2(const void* /*address*/) {}

MATLOOM_INLINE int count_bits(LaneMask mask) { return __builtin_popcountg(mask); }
MATLOOM_INLINE int highest_bit(LaneMask mask) { return subgroup_lanes - 1 - __builtin_clzg(mask); }
MATLOOM_INLINE int lowest_bit(unsigned word) { return __builtin_ctz(word); }
MATLOOM_INLINE unsigned multiply_high(unsigned x, unsigned y) { return std::uint64_t{x} * y >> 32; }
MATLOOM_INLINE unsigned bits_from(unsigned low, unsigned high, unsigned first) {
  return __builtin_amdgcn_alignbit(high, low, first);
}
MATLOOM_INLINE unsigned join_halves(unsigned low, unsigned high) { return low | high << 16; }
MATLOOM_INLINE float widen(f16 x) { return detail::bit_cast<_Float16>(x); }

template <class Half>
MATLOOM_INLINE std::uint32_t narrow_pair(float low, float high) {
  if constexpr (std::is_same_v<Half, f16>) {
    return detail::bit_cast<std::uint32_t>(
        Pack<_Float16, 2>{static_cast<_Float16>(low), static_cast<_Float16>(high)});
  } else {
    return join_halves(Half(low).bits, Half(high).bits);
  }
}

MATLOOM_INLINE std::uint32_t narrow_to_tf32(float x) {
  return detail::bit_cast<std::uint32_t>(round_to_tf32(x));
}

}  // namespace matloom::gpu::MATLOOM_TARGET
