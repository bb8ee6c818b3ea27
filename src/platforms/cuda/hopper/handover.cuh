// Takes a warp's sums of one piece of K to the warp that has the same rows in the tile's first
// piece. They pass through the workspace, with a flag for each warp and piece.
//
// Nothing clears the workspace beforehand. A flag is raised when it holds one value of 2^64, which
// depends on its address, and the warp that waited for it lowers it again.
#pragma once

#include "platforms/cuda/hopper/inbox.cuh"
#include "platforms/cuda/hopper/slots.cuh"

namespace matloom::gpu::cuda {

template <int Sums>
class Handover {
 public:
  __device__ Handover(const HopperArguments& args, std::byte* workspace, const SharedTile& tile,
                      int strip)
      : others_(args.sharing.pieces() - 1),
        piece_warps_(args.sharing.units * args.tile.cluster * args.tile.groups * group_warps) {
    const int own = tile.place * args.tile.groups * group_warps + strip;
    sums_ = reinterpret_cast<uint4*>(workspace) + own * warp_chunks + warp_lane();
    flags_ = reinterpret_cast<std::uint64_t*>(reinterpret_cast<uint4*>(workspace) +
                                              others_ * piece_warps_ * warp_chunks) +
             own;
  }

  __device__ __forceinline__ void give(int piece, const std::uint32_t (&sums)[Sums]) const {
    uint4* const to = sums_of(piece - 1);
#pragma unroll
    for (int i = 0; i < Sums; i += 4)
      __stcg(to + i / 4 * 32, uint4{sums[i], sums[i + 1], sums[i + 2], sums[i + 3]});
    __syncwarp();
    std::uint64_t* const flag = flag_of(piece - 1);
    if (warp_lane() == 0)
      asm volatile("st.release.gpu.global.b64 [%0], %1;" ::"l"(flag), "l"(raised(flag)) : "memory");
  }

  /// Adds the sums of the other pieces, in order.
  __device__ __forceinline__ void gather(std::uint32_t (&sums)[Sums]) const {
    // All lanes stay in the loop. Otherwise the compiler may doubt that the warp ever runs in step
    // again, and would keep wgmma's descriptors in each lane's own registers.
    std::uint64_t* const flag = flag_of(min(warp_lane(), others_ - 1));
    std::uint64_t seen = 0;
    do {
      asm volatile("ld.acquire.gpu.global.b64 %0, [%1];" : "=l"(seen) : "l"(flag) : "memory");
    } while (ballot(seen != raised(flag)) != 0);
    __syncwarp();
    *flag = 0;
    // A narrow tile loads several pieces at once, so that it waits for L2 less often.
    constexpr int together = Sums <= 16 ? 4 : Sums <= 48 ? 2 : 1;
#pragma unroll together
    for (int other = 0; other < others_; ++other) {
      const uint4* const from = sums_of(other);
#pragma unroll
      for (int i = 0; i < Sums; i += 4) {
        const uint4 x = __ldcg(from + i / 4 * 32);
        add(sums[i], x.x);
        add(sums[i + 1], x.y);
        add(sums[i + 2], x.z);
        add(sums[i + 3], x.w);
      }
    }
  }

 private:
  static constexpr int warp_chunks = Sums / 4 * 32;

  static __device__ std::uint64_t raised(const std::uint64_t* flag) {
    return reinterpret_cast<std::uintptr_t>(flag) ^ 0xd3b1'6a47'c58e'29f5;
  }
  static __device__ __forceinline__ void add(std::uint32_t& sum, std::uint32_t term) {
    sum = __float_as_uint(__uint_as_float(sum) + __uint_as_float(term));
  }
  [[nodiscard]] __device__ uint4* sums_of(int other) const {
    return sums_ + other * piece_warps_ * warp_chunks;
  }
  [[nodiscard]] __device__ std::uint64_t* flag_of(int other) const {
    return flags_ + other * piece_warps_;
  }

  int others_;
  int piece_warps_;  ///< that work on one piece of every shared tile
  uint4* sums_;
  std::uint64_t* flags_;
};

/// Brings together the pieces of a strip's K, if that is shared in either way. Returns whether the
/// warp then has sums to store. `strip` counts the tile's rows in sixteens.
template <bool CanBeDeep, int Sums>
__device__ __forceinline__ bool complete(const HopperArguments& args, const Operands& operands,
                                         const SharedTile& tile, int strip,
                                         std::uint32_t (&sums)[Sums]) {
  if (tile.top + strip * slot_rows >= args.problem.m) return false;
  if constexpr (CanBeDeep) {
    if (args.tile.depth > 1) return add_up_cluster(args, strip, sums);
  }
  if (tile.piece < 0) return true;
  const Handover<Sums> handover(args, operands.scratch, tile, strip);
  tile.piece > 0 ? handover.give(tile.piece, sums) : handover.gather(sums);
  return tile.piece == 0;
}

}  // namespace matloom::gpu::cuda
