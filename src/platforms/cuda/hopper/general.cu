// The Hopper kernels for any instruction, scaling and C, and for split products.
#include "platforms/cuda/hopper/block.cuh"
#include "platforms/cuda/hopper/exponents.cuh"
#include "platforms/cuda/hopper/output.cuh"

namespace matloom::gpu::cuda {
namespace {

template <int Cols>
struct General : Shape<Cols, true> {
  static __device__ __forceinline__ void compute(const HopperArguments& args,
                                                 const Operands& operands, const Tile& tile,
                                                 RingReader& reader, OutputSlots& slots,
                                                 std::uint32_t (&sums)[Cols / 2]) {
    const TileOutput<Cols / 2> output(args, operands, slots);
    output.prepare(tile);
    with_instruction<Wgmma::tf32>(
        args.op, [&](auto op) { sum_tile<decltype(op)::value>(reader, tile.steps, sums); });
    if (sums_integers(args.op) && args.problem.c.arithmetic == DType::f32) {
#pragma unroll
      for (std::uint32_t& sum : sums) sum = as_word(static_cast<float>(static_cast<int>(sum)));
    }
    output.store(tile, sums);
  }
};

struct Split : Shape<redo_tile, true, true> {
  static __device__ __forceinline__ void compute(const HopperArguments& args,
                                                 const Operands& operands, const Tile& tile,
                                                 RingReader& reader, OutputSlots& slots,
                                                 std::uint32_t (&sums)[redo_tile / 2]) {
    const DeviceProblem& p = args.problem;
    const TileOutput<redo_tile / 2> output(args, operands, slots);
    output.prepare(tile);
    const Exponents exponents(args, operands, tile);
    const bool sliced = exponents.all_sliced();
    if (threadIdx.x == 0 && tile.top < p.m) {
      *redo_flag(p, operands, tile.item, tile.top, tile.left) = !sliced;
    }
    with_instruction<Wgmma::f16_mn>(
        args.op, [&](auto op) { sum_slices<decltype(op)::value>(reader, tile.steps, sums); });
    if (!sliced) return;
    exponents.unscale(sums, slots.top(tile) - tile.top);
    output.store(tile, sums);
  }
};

}  // namespace

Kernel kernel_for(const HopperLaunch& launch) {
  const HopperArguments& args = launch.args;
  if (args.tile.source == Source::halves) return halves_kernel(args);
  if (args.tile.source == Source::fp8) return fp8_kernel(args);
  if (args.tile.source == Source::quantised) return quantised_kernel(args);
  if (args.tile.fitted) return fitted_kernel(args);
  if (launch.plain) return plain_kernel(args);
  return args.split ? hopper_kernel<Split>(args) : hopper_kernel<General>(args);
}

}  // namespace matloom::gpu::cuda
