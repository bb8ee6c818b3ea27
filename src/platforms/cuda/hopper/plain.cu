// The Hopper kernels for `C = A @ B` where TMA can store all of C. Each has one instruction and
// runs straight through. The general kernel jumps over its many cases, and with a cold L2 each jump
// waits for DRAM: about 2 us in all, a fifth of a product of size 1024.
#include "platforms/cuda/hopper/block.cuh"

namespace matloom::gpu::cuda {
namespace {

template <int Cols, Wgmma Op>
struct Plain : Shape<Cols, false> {
  static __device__ __forceinline__ void compute(const HopperArguments& args, const Operands&,
                                                 const Tile& tile, RingReader& reader,
                                                 OutputSlots& slots,
                                                 std::uint32_t (&sums)[Cols / 2]) {
    sum_tile<Op>(reader, tile.steps, sums);
    if (slots.top(tile) >= args.problem.m) return;
    if constexpr (Op < Wgmma::u8_u8) {
      using Half = std::conditional_t<(Op < Wgmma::bf16_kk), f16, bf16>;
      if (args.c.element_bytes == 2) return slots.store<Half>(tile, sums);
    }
    slots.store<std::uint32_t>(tile, sums);
  }
};

template <Wgmma Op>
struct With {
  template <int Cols>
  using Kind = Plain<Cols, Op>;

  static Kernel kernel(const HopperArguments& args) { return hopper_kernel<Kind>(args); }
};

}  // namespace

Kernel plain_kernel(const HopperArguments& args) {
  return with_instruction<Wgmma::tf32>(
      args.op, [&](auto op) { return With<decltype(op)::value>::kernel(args); });
}

}  // namespace matloom::gpu::cuda
