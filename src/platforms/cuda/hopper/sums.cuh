// The inner loops: a warpgroup multiplies a tile's stages as they arrive.
#pragma once

#include <type_traits>

#include "platforms/cuda/hopper/plan_split.hpp"
#include "platforms/cuda/hopper/schedule.cuh"
#include "platforms/cuda/ptx/wgmma.cuh"

namespace matloom::gpu::cuda {

inline constexpr int instructions_per_stage = box_row_bytes / 32;

/// The descriptors of a group's operands in a stage.
struct StageTiles {
  std::uint64_t a;
  std::uint64_t b;
};

/// Starts the products of a stage.
template <Wgmma Op, int Sums>
__device__ __forceinline__ void multiply_tiles(std::uint32_t (&sums)[Sums], bool adds,
                                               StageTiles tiles) {
  constexpr int layout = Op < Wgmma::u8_u8 ? static_cast<int>(Op) : 0;
  constexpr int a_step = (layout & 1) != 0 ? descriptor_step_across : descriptor_step_along_k;
  constexpr int b_step = (layout & 2) != 0 ? descriptor_step_across : descriptor_step_along_k;
#pragma unroll
  for (int i = 0; i < instructions_per_stage; ++i) {
    wgmma<Op>(sums, tiles.a + i * a_step, tiles.b + i * b_step, adds || i > 0);
  }
}

/// A warpgroup's view of the ring.
struct RingReader {
  Ring ring;
  int a;  ///< where its operands lie in a stage
  int b;
  int cluster;    ///< the blocks that share their loads
  int first = 0;  ///< the rank of the first of them

  __device__ void acquire() const { wait_for_phase(ring.full(), ring.parity); }

  __device__ void release(SharedAddress empty) const {
    const int lane = static_cast<int>(threadIdx.x % 32);
    if (lane < cluster) arrive_in(first + lane, empty);
  }

  /// Those of the current stage, or of its low slices or next layer at the given offsets.
  [[nodiscard]] __device__ StageTiles tiles(int a_low = 0, int b_low = 0) const {
    return {describe_tile(ring.stage() + a + a_low), describe_tile(ring.stage() + b + b_low)};
  }

  template <Wgmma Op, int Sums>
  __device__ __forceinline__ void multiply(std::uint32_t (&sums)[Sums], bool adds, int a_low = 0,
                                           int b_low = 0) const {
    multiply_tiles<Op>(sums, adds, tiles(a_low, b_low));
  }
};

/// Each of the `layers` holds the sums of rows that lie two boxes below those of the one before.
template <Wgmma Op, class... Layers>
__device__ __forceinline__ void sum_tile(RingReader& reader, int steps, Layers&... layers) {
  SharedAddress previous = 0;
  __builtin_assume(steps > 0);
#pragma unroll 1
  for (int step = 0; step < steps; ++step) {
    reader.acquire();
    begin_products();
    int layer = 0;
    (reader.multiply<Op>(layers, step > 0, 2 * box_bytes * layer++), ...);
    commit_products();
    wait_for_products<1>();
    if (step > 0) reader.release(previous);
    previous = reader.ring.empty();
    reader.ring.advance();
  }
  wait_for_products<0>();
  (pin(layers), ...);
  reader.release(previous);
}

/// Tensor cores truncate when they add. So the product of the high slices is taken out after each
/// stage, and the ordinary cores add it with rounding while the tensor cores work on the two small
/// products.
template <Wgmma Op, int Sums>
__device__ __forceinline__ void sum_slices(RingReader& reader, int steps,
                                           std::uint32_t (&sums)[Sums]) {
  const int low = reader.ring.stage_bytes / 2;
  float total[Sums] = {};
  std::uint32_t lead[Sums] = {};
  pin(lead);
  __builtin_assume(steps > 0);
#pragma unroll 1
  for (int step = 0; step < steps; ++step) {
    reader.acquire();
    begin_products();
    reader.multiply<Op>(lead, false);
    commit_products();
    reader.multiply<Op>(sums, step > 0, low, 0);
    reader.multiply<Op>(sums, true, 0, low);
    commit_products();
    wait_for_products<1>();
    pin(lead);
#pragma unroll
    for (int i = 0; i < Sums; ++i) {
      total[i] += __uint_as_float(lead[i]);
      asm volatile("" : "+f"(total[i]));
    }
    wait_for_products<0>();
    reader.release(reader.ring.empty());
    reader.ring.advance();
  }
  pin(sums);
#pragma unroll
  for (int i = 0; i < Sums; ++i) {
    sums[i] = __float_as_uint(fmaf(__uint_as_float(sums[i]), 1 / low_scale, total[i]));
  }
}

/// Calls `visit` with `op`, which is from `First` to `Last`, as a constant.
MATLOOM_ANY_CALLEE
template <Wgmma Last, Wgmma First = Wgmma{}, class Visit>
__host__ __device__ __forceinline__ auto with_instruction(Wgmma op, Visit visit) {
  if constexpr (Last != First) {
    if (op != Last)
      return with_instruction<static_cast<Wgmma>(static_cast<int>(Last) - 1), First>(op, visit);
  }
  return visit(std::integral_constant<Wgmma, Last>{});
}

}  // namespace matloom::gpu::cuda
