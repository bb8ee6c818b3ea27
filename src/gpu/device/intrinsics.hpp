// All that a portable kernel may ask of a GPU, apart from its matrix engine (engine.hpp).
//
// Kernels are compiled once for each platform, with that platform's folder on the include path.
// Its target/language.hpp defines these, and its target/intrinsics.hpp the functions below:
//   MATLOOM_TARGET              the namespace of this copy of the kernels
//   MATLOOM_KERNEL(threads[, resident])  starts a kernel, in place of `void`: it has at most so
//                               many threads, and registers for so many blocks on a multiprocessor
//   MATLOOM_IN_PLACE            marks a kernel's parameter whose address is taken, to save a copy
//   MATLOOM_DEVICE              marks a function that kernels call
//   MATLOOM_INLINE, _OUTLINE    the same for one that is always, or never, inlined
//   MATLOOM_UNROLL_BY(count)    unrolls a loop by a count that depends on template arguments
//   Given<T>                    a kernel's first parameter: `T`, or a reference to it in memory
//   subgroup_lanes              8, 16, 32 or 64
//   has_engine                  whether the chip has a matrix engine and pipelined copies
//   has_f64, has_fixed_fragments, has_subgroup_barriers   as in `Gpu`
//   resident_threads_limit      the most threads that a multiprocessor runs at once
//   shared_bytes_limit          no less than `Gpu::shared_bytes` on any chip that runs this copy
//   LaneMask                    an unsigned integer with a bit for each lane
//   Chunk                       16 bytes that one access moves
#pragma once

#include <bit>
#include <cmath>
#include <cstdint>
#include <type_traits>

#include "gpu/arguments.hpp"
#include "target/language.hpp"

namespace matloom::gpu::MATLOOM_TARGET {

inline constexpr int subgroup_log = std::countr_zero(unsigned{subgroup_lanes});

template <class T>
MATLOOM_INLINE constexpr T min(T x, T y) {
  return y < x ? y : x;
}
template <class T>
MATLOOM_INLINE constexpr T max(T x, T y) {
  return x < y ? y : x;
}

/// Neighbouring values that as few accesses as possible move together.
template <class T, int Size>
struct alignas(Size * sizeof(T) < chunk_bytes ? Size * sizeof(T) : chunk_bytes) Pack {
  T at[Size];
};

template <class T, int Size>
MATLOOM_INLINE void unpack(const Pack<T, Size> pack, T* to) {
#pragma unroll
  for (int i = 0; i < Size; ++i) to[i] = pack.at[i];
}

/// On the host: what `Platform::launch` needs to start `Function`.
template <auto Function>
const void* entry_of();

// Where a thread is. Sub-groups are runs of neighbouring threads.

MATLOOM_INLINE unsigned thread_id();
MATLOOM_INLINE unsigned block_id();
MATLOOM_INLINE unsigned block_size();
MATLOOM_INLINE unsigned grid_size();
MATLOOM_INLINE unsigned lane_id() { return thread_id() % subgroup_lanes; }
MATLOOM_INLINE unsigned subgroup_id() { return thread_id() / subgroup_lanes; }

// What the threads of a block do together. All must make the call, unless it says otherwise.

MATLOOM_INLINE void sync_block();
/// A barrier that also tells whether any thread's `condition` holds.
MATLOOM_INLINE bool any_in_block(bool condition);
/// A barrier, numbered from 1, for `threads` in whole sub-groups. They may wait for it in different
/// places of the code. It needs `has_subgroup_barriers`.
template <int Barrier>
MATLOOM_INLINE void sync_subgroups(int threads);

// What the lanes of a sub-group do together. All must make the call.

/// A barrier for the lanes, which orders their accesses to shared memory.
MATLOOM_INLINE void sync_lanes();
/// The `word` of the lane whose number differs from this one's in the bits of `mask`.
MATLOOM_INLINE unsigned shuffle_xor(unsigned word, int mask);
/// The `word` of the lane `distance` below this one, or this lane's own if there is none.
MATLOOM_INLINE unsigned shuffle_up(unsigned word, int distance);
/// Returns `value`, which all lanes share. The compiler can then keep it, and whatever follows from
/// it, once for the sub-group.
MATLOOM_INLINE int uniform(int value);
/// A bit for each lane whose `condition` holds.
MATLOOM_INLINE LaneMask ballot(bool condition);

/// Applies a shuffle, such as `[](unsigned x) { return shuffle_xor(x, 4); }`, to all of `x`.
template <class T, class Shuffle>
MATLOOM_INLINE T shuffled(const T& x, Shuffle shuffle) {
  auto words = detail::bit_cast<Pack<unsigned, sizeof(T) / 4>>(x);
#pragma unroll
  for (unsigned& word : words.at) word = shuffle(word);
  return detail::bit_cast<T>(words);
}

// The order of kernels. A platform may start a kernel while the one ahead of it is still running.

/// Waits until the kernel ahead has ended and its writes are visible. Some thread of every kernel
/// must call it, because the kernels further behind rely on that too.
MATLOOM_INLINE void wait_for_earlier_kernel();
/// Lets the next kernel start once every block has called this or ended.
MATLOOM_INLINE void admit_next_kernel();

// Shared memory. It holds anything at first.

/// The block's `Kernel::shared_bytes`, aligned to 128 bytes.
MATLOOM_INLINE char* shared_memory();
/// Besides those bytes, the block has one object of each type that its kernel asks for here.
template <class T>
MATLOOM_INLINE T& shared_object();
/// A place in `shared_memory()` as 32 bits, which takes fewer registers than a pointer does.
MATLOOM_INLINE unsigned shared_address(const void* pointer);
MATLOOM_INLINE void* shared_pointer(unsigned address);
/// Atomic changes of a word in shared memory, whose order changes no result.
MATLOOM_INLINE void or_in_shared(unsigned* word, unsigned bits);
MATLOOM_INLINE void max_in_shared(unsigned* word, unsigned value);

// Copies from global to shared memory that pass through no register, so that a thread can have any
// number of them in flight. Other threads see a copy once its thread has waited for it, and then
// passed a barrier. Both addresses are aligned to the size.

/// The innermost cache that a copy should pass through.
enum class Cache : std::uint8_t { l1, l2 };

template <Cache Level, class T>
MATLOOM_INLINE void copy_async(T* shared, const T* global);
/// Waits for all of the thread's copies.
MATLOOM_INLINE void wait_for_copies();

// These four are for pipelines, and need `has_engine`.

/// Writes `Bytes` (4, 8 or 16) at the shared address `to`: the first `valid` from `from`, and then
/// zeros. Unless `valid` is 0, all `Bytes` must lie within an allocation.
template <int Bytes>
MATLOOM_INLINE void copy_or_zero(unsigned to, const void* from, int valid);
/// Likewise, but all of the bytes come from `from` if `reads`, and none if not. That is cheaper.
template <int Bytes>
MATLOOM_INLINE void copy_whole_or_zero(unsigned to, const void* from, bool reads);
/// Makes a group, which may be empty, of the copies that this thread has started since the last.
MATLOOM_INLINE void close_copy_group();
/// Waits for all but the thread's newest `Pending` groups.
template <int Pending>
MATLOOM_INLINE void wait_for_copy_groups();

// Accesses to global memory with a hint for the caches. `T` has 2, 4, 8 or 16 bytes, and the
// address is aligned to them.

/// For memory that no thread of this kernel writes. If the kernel ahead wrote it, this kernel must
/// have waited for that one before its first read.
template <class T>
MATLOOM_INLINE T load_constant(const T* from);
/// The same for what is read only once.
template <class T>
MATLOOM_INLINE T load_once(const T* from);
/// The same for a long array that is read in order.
MATLOOM_INLINE Chunk load_streamed(const Chunk* from);
/// For a result that this kernel does not read again.
template <class T>
MATLOOM_INLINE void store_once(T* to, const T& value);
MATLOOM_INLINE void prefetch_to_l2(const void* address);

// Single instructions on most GPUs.

MATLOOM_INLINE int count_bits(LaneMask mask);
/// The place of the highest, or the lowest, bit that is set. There must be one.
MATLOOM_INLINE int highest_bit(LaneMask mask);
MATLOOM_INLINE int lowest_bit(unsigned word);
/// The upper half of the product.
MATLOOM_INLINE unsigned multiply_high(unsigned x, unsigned y);
/// The 32 bits from bit `first`, below 32, of `high` and `low` side by side.
MATLOOM_INLINE unsigned bits_from(unsigned low, unsigned high, unsigned first);
/// Packs two values, each below 2^16, into one word.
MATLOOM_INLINE unsigned join_halves(unsigned low, unsigned high);
MATLOOM_INLINE float widen(f16 x);
/// Rounds two floats to f16 or bf16. `low` gets the lower address.
template <class Half>
MATLOOM_INLINE std::uint32_t narrow_pair(float low, float high);
/// Rounds to the nearest tf32.
MATLOOM_INLINE std::uint32_t narrow_to_tf32(float x);

// Hints that keep the compiler from undoing a kernel's arithmetic on addresses. They change no
// value.

/// Hides how an offset came about, so that its terms are not regrouped.
MATLOOM_INLINE int opaque(int offset);
/// Holds `pointer` in registers. It would otherwise be computed again at each use.
template <class T>
MATLOOM_INLINE void keep(T*& pointer);
/// `base + index * bytes`, computed here and not in the branch that uses it.
template <class T>
MATLOOM_INLINE const T* indexed(const T* base, int index, int bytes);

}  // namespace matloom::gpu::MATLOOM_TARGET

#include "target/intrinsics.hpp"
