// The functions of gpu/device/intrinsics.hpp, for a block that runs on the CPU.
#pragma once

#include <algorithm>
#include <cstring>
#include <utility>

#include "gpu/device/no_hints.hpp"
#include "matloom/tile/elements.hpp"
#include "platforms/emulated/block.hpp"
#include "platforms/emulated/platform.hpp"

namespace matloom::gpu::MATLOOM_TARGET {

using emulated::running;

template <class Arguments>
Arguments arguments_of(void (*kernel)(Arguments, Operands, Index));

template <auto Function>
const void* entry_of() {
  const emulated::Entry entry = [](const void* arguments, const Operands& operands, Index first) {
    Function(*static_cast<const decltype(arguments_of(Function))*>(arguments), operands, first);
  };
  return reinterpret_cast<const void*>(entry);
}

inline unsigned thread_id() { return running.thread; }
inline unsigned block_id() { return running.block.id; }
inline unsigned block_size() { return running.block.threads; }
inline unsigned grid_size() { return running.block.grid; }

// A block's fibers take turns on one thread.
inline void or_in_shared(unsigned* word, unsigned bits) { *word |= bits; }
inline void max_in_shared(unsigned* word, unsigned value) { *word = max(*word, value); }

inline bool any_in_block(bool condition) { return emulated::meet(0, block_size(), condition); }
inline void sync_block() { any_in_block(false); }

template <int Barrier>
inline void sync_subgroups(int threads) {
  emulated::meet(Barrier, threads, false);
}

/// Gives each lane's share of an operation.
template <class Share>
struct AllLanes {
  void* const* shares;
  Share& operator()(int lane) const { return *static_cast<Share*>(shares[lane]); }
};

/// Once every lane has brought its `share`, one of them calls `combine(of)`, where `of(lane)` is
/// that lane's.
template <class Share, class Combine>
void with_all_lanes(Share& share, Combine combine) {
  void* const* const all = emulated::meet_lanes(&share);
  if (all != nullptr) combine(AllLanes<Share>{all});
}

inline void sync_lanes() { emulated::meet_lanes(nullptr); }

inline unsigned word_of_lane(unsigned word, int source) {
  struct {
    unsigned given;
    int source;
    unsigned taken;
  } share{word, source, 0};
  if (source < 0 || source >= subgroup_lanes) emulated::fault("a shuffle leaves its sub-group");
  with_all_lanes(share, [](auto of) {
    for (int lane = 0; lane < subgroup_lanes; ++lane) of(lane).taken = of(of(lane).source).given;
  });
  return share.taken;
}

inline unsigned shuffle_xor(unsigned word, int mask) {
  return word_of_lane(word, static_cast<int>(lane_id()) ^ mask);
}

inline unsigned shuffle_up(unsigned word, int distance) {
  const auto lane = static_cast<int>(lane_id());
  return word_of_lane(word, lane < distance ? lane : lane - distance);
}

inline int uniform(int value) {
  if (static_cast<int>(word_of_lane(value, 0)) != value) emulated::fault("a value is not uniform");
  return value;
}

inline LaneMask ballot(bool condition) {
  LaneMask mask = LaneMask{condition} << lane_id();
  with_all_lanes(mask, [](auto of) {
    for (int lane = 1; lane < subgroup_lanes; ++lane) of(0) |= of(lane);
    for (int lane = 1; lane < subgroup_lanes; ++lane) of(lane) = of(0);
  });
  return mask;
}

// A kernel has ended when its launch returns.
inline void wait_for_earlier_kernel() { running.has_waited = true; }
inline void admit_next_kernel() {}

inline char* shared_memory() { return running.block.shared; }

template <class T>
inline T& shared_object() {
  static thread_local T object;
  static thread_local unsigned long block = 0;
  if (std::exchange(block, running.blocks) != running.blocks) {
    std::memset(static_cast<void*>(&object), emulated::poison, sizeof object);
  }
  return object;
}

inline unsigned shared_address(const void* pointer) {
  return static_cast<unsigned>(static_cast<const char*>(pointer) - shared_memory());
}
inline void* shared_pointer(unsigned address) {
  return shared_memory() + static_cast<int>(address);
}

template <Cache Level, class T>
inline void copy_async(T* shared, const T* global) {
  emulated::start_copy(shared, global, sizeof(T), sizeof(T));
}

inline void wait_for_copies() { emulated::deliver_copy_groups(-1); }

template <int Bytes>
inline void copy_or_zero(unsigned to, const void* from, int valid) {
  emulated::start_copy(shared_pointer(to), from, Bytes, valid);
}

template <int Bytes>
inline void copy_whole_or_zero(unsigned to, const void* from, bool reads) {
  copy_or_zero<Bytes>(to, from, reads ? Bytes : 0);
}

inline void close_copy_group() { emulated::close_copy_group(); }

template <int Pending>
inline void wait_for_copy_groups() {
  emulated::deliver_copy_groups(Pending);
}

template <class T>
inline void check_aligned(const T* address) {
  if (reinterpret_cast<std::uintptr_t>(address) % sizeof(T) != 0)
    emulated::fault("an access is not aligned");
}

template <class T>
inline T load_constant(const T* from) {
  check_aligned(from);
  return *from;
}

template <class T>
inline T load_once(const T* from) {
  return load_constant(from);
}

inline Chunk load_streamed(const Chunk* from) { return load_constant(from); }

template <class T>
inline void store_once(T* to, const T& value) {
  check_aligned(to);
  *to = value;
}

inline void prefetch_to_l2(const void* /*address*/) {}

inline int count_bits(LaneMask mask) { return std::popcount(mask); }
inline int highest_bit(LaneMask mask) { return 63 - std::countl_zero(mask); }
inline int lowest_bit(unsigned word) { return std::countr_zero(word); }
inline unsigned multiply_high(unsigned x, unsigned y) { return std::uint64_t{x} * y >> 32; }
inline unsigned bits_from(unsigned low, unsigned high, unsigned first) {
  return (std::uint64_t{high} << 32 | low) >> first;
}
inline unsigned join_halves(unsigned low, unsigned high) { return low | high << 16; }
inline float widen(f16 x) { return x; }

template <class Half>
inline std::uint32_t narrow_pair(float low, float high) {
  return join_halves(Half(low).bits, Half(high).bits);
}

inline std::uint32_t narrow_to_tf32(float x) {
  return std::bit_cast<std::uint32_t>(round_to_tf32(x));
}

}  // namespace matloom::gpu::MATLOOM_TARGET
