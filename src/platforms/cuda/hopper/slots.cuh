// A warp's 16 rows of sums leave through its own slots of shared memory. TMA stores a slot while
// the warp fills the other, or sums its next tile.
#pragma once

#include "gpu/device/store.hpp"
#include "platforms/cuda/hopper/launch.hpp"
#include "platforms/cuda/hopper/schedule.cuh"

namespace matloom::gpu::cuda {

/// Columns of 32-bit values in a slot.
inline constexpr int slot_words = box_row_bytes / 4;

__device__ __forceinline__ int warp_lane() { return static_cast<int>(lane_id()); }

/// A byte of a row of a slot, in TMA's 128-byte swizzle.
__device__ __forceinline__ int swizzled(int row, int byte) {
  return row * box_row_bytes + (byte ^ (row & 7) * chunk_bytes);
}

template <class T>
__device__ __forceinline__ std::uint32_t as_word(T x) {
  return detail::bit_cast<std::uint32_t>(x);
}

/// A store under a predicate. For an `if`, the compiler branches round the store and all that leads
/// to it.
template <class T>
__device__ __forceinline__ void store_if(bool wanted, T* to, T value) {
  const int test = wanted ? 1 : 0;
  if constexpr (sizeof(T) == 1) {
    asm volatile("{.reg .pred p; setp.ne.b32 p, %0, 0; @p st.global.b8 [%1], %2;}" ::"r"(test),
                 "l"(to), "r"(static_cast<int>(value))
                 : "memory");
  } else if constexpr (sizeof(T) == 2) {
    asm volatile("{.reg .pred p; setp.ne.b32 p, %0, 0; @p st.global.b16 [%1], %2;}" ::"r"(test),
                 "l"(to), "h"(detail::bit_cast<std::uint16_t>(value))
                 : "memory");
  } else if constexpr (sizeof(T) == 16) {
    asm volatile(
        "{.reg .pred p; setp.ne.b32 p, %0, 0; @p st.global.v4.b32 [%1], {%2, %3, %4, %5};}" ::"r"(
            test),
        "l"(to), "r"(value.x), "r"(value.y), "r"(value.z), "r"(value.w)
        : "memory");
  } else if constexpr (sizeof(T) == 8) {
    asm volatile("{.reg .pred p; setp.ne.b32 p, %0, 0; @p st.global.b64 [%1], %2;}" ::"r"(test),
                 "l"(to), "l"(detail::bit_cast<std::uint64_t>(value))
                 : "memory");
  } else {
    asm volatile("{.reg .pred p; setp.ne.b32 p, %0, 0; @p st.global.b32 [%1], %2;}" ::"r"(test),
                 "l"(to), "r"(as_word(value))
                 : "memory");
  }
}

template <class Half>
__device__ __forceinline__ std::uint32_t round_pair(std::uint32_t low, std::uint32_t high) {
  const float pair[] = {__uint_as_float(low), __uint_as_float(high)};
  return detail::bit_cast<std::uint32_t>(Store<float>::identity().round<Half, 2>(pair));
}

class OutputSlots {
 public:
  static constexpr int warp_bytes = warp_slots * slot_bytes;

  /// `slots` are the whole block's.
  __device__ OutputSlots(const HopperLaunch& launch, std::byte* slots, int warp)
      : launch_(launch), memory_(slots + warp * warp_bytes), first_row_(warp * slot_rows) {}

  [[nodiscard]] __device__ int warp() const { return first_row_ / slot_rows; }

  /// The first of the warp's rows.
  [[nodiscard]] __device__ int top(const Tile& tile) const { return tile.top + first_row_; }

  /// Stores the sums as they are if `Element` has 32 bits, or else rounds them to it.
  template <class Element, int Sums>
  __device__ __forceinline__ void store(const Tile& tile, const std::uint32_t (&sums)[Sums]) {
    constexpr int cols = box_row_bytes / sizeof(Element);
    const HopperArguments& args = launch_.args;
    const int plane = args.c.first_plane + static_cast<int>(tile.c_plane);
#pragma unroll
    for (int i = 0; i < 2 * Sums / cols; ++i) {
      if (tile.left + i * cols >= args.problem.n) break;
      std::byte* const slot = memory_ + next_ * slot_bytes;
      next_ = (next_ + 1) % warp_slots;
      wait_for_stores<warp_slots - 1>();
      __syncwarp();
      if constexpr (sizeof(Element) == 2) {
        fill_halves<Element>(slot, i, sums);
      } else {
        fill_words(slot, i, sums);
      }
      publish_to_tma();
      __syncwarp();
      if (is_elected()) {
        store_box(launch_.c, {tile.left + i * cols, top(tile), plane},
                  __cvta_generic_to_shared(slot), eviction_policy(args.outgrows_l2));
      }
    }
  }

  /// Lets every lane read the sums of the `i`-th 32 columns, with `word`.
  template <int Sums>
  __device__ __forceinline__ void show(int i, const std::uint32_t (&sums)[Sums]) const {
    wait_for_stores<0>();
    __syncwarp();
    // Registers cannot be indexed by a variable, so each value of `i` gets code of its own.
#pragma unroll
    for (int known = 0; known < Sums / 16; ++known) {
      if (known == i) fill_words(memory_, known, sums);
    }
    __syncwarp();
  }

  [[nodiscard]] __device__ std::uint32_t word(int row, int col) const {
    return *reinterpret_cast<const std::uint32_t*>(memory_ + swizzled(row, 4 * col));
  }

 private:
  template <class Half, int Sums>
  static __device__ __forceinline__ void fill_halves(std::byte* slot, int i,
                                                     const std::uint32_t (&sums)[Sums]) {
#pragma unroll
    for (int j = 0; j < 4; ++j) {
      std::uint32_t pairs[4];
#pragma unroll
      for (int q = 0; q < 4; ++q) {
        const int at = 32 * i + 8 * j + 2 * q;
        pairs[q] = round_pair<Half>(sums[at], sums[at + 1]);
      }
      const int byte = (2 * j + warp_lane() / 16) * chunk_bytes;
      store_matrices(__cvta_generic_to_shared(slot) + swizzled(warp_lane() % 16, byte), pairs);
    }
  }

  template <int Sums>
  static __device__ __forceinline__ void fill_words(std::byte* slot, int i,
                                                    const std::uint32_t (&sums)[Sums]) {
#pragma unroll
    for (int pair = 0; pair < 8; ++pair) {
      const int at = swizzled(pair % 2 * 8 + warp_lane() / 4, pair / 2 * 32 + warp_lane() % 4 * 8);
      *reinterpret_cast<uint2*>(slot + at) = {sums[16 * i + 2 * pair], sums[16 * i + 2 * pair + 1]};
    }
  }

  const HopperLaunch& launch_;
  std::byte* memory_;
  int first_row_;  ///< in a tile
  int next_ = 0;
};

}  // namespace matloom::gpu::cuda
