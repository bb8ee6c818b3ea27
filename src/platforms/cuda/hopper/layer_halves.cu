// The layer kernels for f16 and bf16.
#include "platforms/cuda/hopper/layer.cuh"

namespace matloom::gpu::cuda {
namespace {

struct SumHalves {
  template <class Words>
  static __device__ __forceinline__ void sum(const HopperArguments& args, const Operands&,
                                             const LayerTile&, int steps, RingReader& reader,
                                             int /*warp*/, Words& sums) {
    with_instruction<Wgmma::bf16_mn>(
        args.op, [&](auto op) { sum_tile<decltype(op)::value>(reader, steps, sums); });
  }
};

template <int Cols>
using Halves = LayerShape<SumHalves, Source::halves, Cols, most_layer_groups(Source::halves, Cols)>;

}  // namespace

Kernel halves_kernel(const HopperArguments& args) {
  return layer_kernel<Halves, half_widths>(args);
}

}  // namespace matloom::gpu::cuda
