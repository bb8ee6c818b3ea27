// Where a cluster shares one tile's K, each strip of 16 rows belongs to one of its blocks. The
// warps send their sums straight into that block's shared memory, and its warp adds them in the
// order of K. This is several times quicker than a handover through the workspace.
#pragma once

#include "gpu/device/numbers.hpp"
#include "platforms/cuda/hopper/schedule.cuh"
#include "platforms/cuda/ptx/shared.cuh"

namespace matloom::gpu::cuda {

/// It has a barrier for each warp, and then for each of its strips every block's sums.
__device__ __forceinline__ SharedAddress inbox_of(const HopperArguments& args) {
  return shared_address(shared_memory()) + args.inbox_at;
}

/// Whether the warp then has the sums of all K.
template <int Sums>
__device__ __forceinline__ bool add_up_cluster(const HopperArguments& args, int warp,
                                               std::uint32_t (&sums)[Sums]) {
  constexpr int part_bytes = Sums * 32 * sizeof(float), row_bytes = 32 * chunk_bytes;
  const int depth = args.tile.depth, rank = rank_in_cluster();
  const auto [turn, owner] = divide(warp, args.by_depth);
  const SharedAddress barrier = inbox_of(args) + warp * barrier_bytes;
  const SharedAddress parts =
      inbox_of(args) + inbox_barriers_bytes + turn * depth * part_bytes + lane_id() * chunk_bytes;
  wait_for_cluster();  // its barriers are then made
  const SharedAddress to = address_in(owner, parts + rank * part_bytes);
  const SharedAddress counter = address_in(owner, barrier);
#pragma unroll
  for (int i = 0; i < Sums; i += 4) send(to + i / 4 * row_bytes, sums + i, counter);
  if (rank != owner) return false;
  if (is_elected()) expect_bytes(barrier, depth * part_bytes);
  wait_for_phase(barrier, 0);
#pragma unroll
  for (std::uint32_t& sum : sums) sum = 0;
  const auto* from = static_cast<const Pack<float, 4>*>(shared_pointer(parts));
#pragma unroll 1
  for (int part = 0; part < depth; ++part) {
#pragma unroll
    for (int i = 0; i < Sums; i += 4, from += 32) {
      const Pack<float, 4> terms = *from;
#pragma unroll
      for (int j = 0; j < 4; ++j)
        sums[i + j] = __float_as_uint(__uint_as_float(sums[i + j]) + terms.at[j]);
    }
  }
  return true;
}

}  // namespace matloom::gpu::cuda
