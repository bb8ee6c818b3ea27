// The Hopper kernels that fit a product of halves to the chip, for `C = A @ B` in the inputs' type.
// A tile has up to four groups, its width is any multiple of 16, and that may run along C's rows or
// its columns. So little of a tile or of a wave is empty. Blocks may share a tile's K.
#include "platforms/cuda/hopper/block.cuh"
#include "platforms/cuda/hopper/fitted_output.cuh"
#include "platforms/cuda/hopper/handover.cuh"

namespace matloom::gpu::cuda {
namespace {

template <class Half, int Sums>
__device__ __forceinline__ void round_to_pairs(const std::uint32_t (&sums)[Sums],
                                               std::uint32_t (&pairs)[Sums / 2]) {
#pragma unroll
  for (int i = 0; i < Sums / 2; ++i) pairs[i] = round_pair<Half>(sums[2 * i], sums[2 * i + 1]);
}

/// `strip` counts the tile's rows in sixteens.
template <int Sums>
__device__ __forceinline__ void finish(const HopperArguments& args, const Operands& operands,
                                       const SharedTile& tile, const FittedOutput& output,
                                       int strip, std::uint32_t (&sums)[Sums]) {
  if (!complete<2 * Sums <= max_deep_cols>(args, operands, tile, strip, sums)) return;
  std::uint32_t pairs[Sums / 2];
  args.op < Wgmma::bf16_kk ? round_to_pairs<f16>(sums, pairs) : round_to_pairs<bf16>(sums, pairs);
  output.store(tile, tile.top + strip * slot_rows, {args.problem.m, args.problem.n}, operands.c,
               pairs);
}

template <int Cols, int Layers>
struct Fitted : Shape<Cols, false, false, Layers == 1 ? most_fitted_groups(Cols) : 2, Layers> {
  static constexpr bool can_be_deep = Cols <= max_deep_cols;
  using Schedule = SharedTiles;
  using Output = FittedOutput;

  static __device__ __forceinline__ void compute(const HopperArguments& args,
                                                 const Operands& operands, const SharedTile& tile,
                                                 RingReader& reader, FittedOutput& output,
                                                 std::uint32_t (&sums)[Cols / 2]) {
    const auto sum_and_finish = [&](auto&... layers) {
      with_instruction<Wgmma::bf16_mn>(
          args.op, [&](auto op) { sum_tile<decltype(op)::value>(reader, tile.steps, layers...); });
      int layer = 0;
      (finish(args, operands, tile, output, output.warp() + 2 * group_warps * layer++, layers),
       ...);
    };
    if constexpr (Layers == 1) {
      sum_and_finish(sums);
    } else {
      std::uint32_t lower[Cols / 2] = {};
      pin(lower);
      sum_and_finish(sums, lower);
    }
  }
};

template <int Cols = max_tile_cols>
Kernel kernel_of_width(const HopperArguments& args) {
  if constexpr (Cols > fitted_step) {
    if (args.tile.cols != Cols) return kernel_of_width<Cols - fitted_step>(args);
  }
  if constexpr (most_fitted_groups(Cols) < 4 && Cols <= max_layered_cols) {
    if (args.tile.layers() == 2) return hopper_kernel<Fitted<Cols, 2>>(args);
  }
  return hopper_kernel<Fitted<Cols, 1>>(args);
}

}  // namespace

Kernel fitted_kernel(const HopperArguments& args) { return kernel_of_width(args); }

}  // namespace matloom::gpu::cuda
