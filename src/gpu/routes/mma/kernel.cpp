// The kernel of the mma route: which tile a block takes, and which instance a plan needs.
#include "gpu/device/common.hpp"
#include "gpu/kernels.hpp"
#include "gpu/routes/mma/block.hpp"
#include "platforms/cuda/ptx/dependent_launch.cuh"

namespace matloom::cuda {
namespace {

/// Like `take_digit`, for an extent that is often 1.
[[maybe_unused]] __device__ __forceinline__ Index take_rare_digit(Index& number, Index extent) {
  return extent == 1 ? 0 : take_digit(number, extent);
}

struct TilePlace {
  Index down;
  Index across;
};

/// Takes a tile off a block's number. Blocks that run together cover a band of a few rows of tiles
/// column by column, and so share their inputs in L2.
[[maybe_unused]] __device__ __forceinline__ TilePlace take_tile(Index& number,
                                                                const MmaArguments& args) {
  constexpr Index band_rows = 16;
  Index place = take_rare_digit(number, args.tiles_down * args.tiles_across);
  Index band = 0;
  if (args.tiles_down > band_rows) {
    band = place;
    place = take_digit(band, band_rows * args.tiles_across);
  }
  const Index first = band * band_rows;
  const Index down = first + take_rare_digit(place, min(args.tiles_down - first, band_rows));
  return {down, place};
}

/// nvcc cannot launch a kernel with a template argument of class type.
template <const auto& Tiles, std::size_t Place>
struct TileAt {
  static constexpr MmaTile value = Tiles[Place];
};

template <class Engine, class Chosen, int Unit>
__global__ void __launch_bounds__(Chosen::value.threads(), Chosen::value.resident)
    multiply_fragments(const __grid_constant__ MmaArguments args,
                       const __grid_constant__ Operands operands, const Index first_block) {
#if __CUDA_ARCH__ >= 800
  using Element = typename Engine::Element;
  constexpr MmaTile tile = Chosen::value;
  extern __shared__ __align__(slab_bytes) char ring[];
  const Product& p = args.product;
  if (p.parts.count > 1) admit_next_kernel();

  Index number = first_block + blockIdx.x;
  const TilePlace place = take_tile(number, args);
  const Index part = take_rare_digit(number, p.parts.count);
  const Index top = place.down * tile.rows;
  const Index left = place.across * tile.cols;
  const BatchOffset item = locate(p.batch, 0, number);
  const Patch patch{item.c + part * p.parts.stride, top, left,
                    static_cast<int>(min(p.m - top, Index{tile.rows})),
                    static_cast<int>(min(p.n - left, Index{tile.cols}))};
  wait_for_earlier_kernel();
  if (is_stored(p, operands, number, top, left)) return;
  if (p.c.side > 0 ? top >= left + patch.cols : p.c.side < 0 && left >= top + patch.rows) return;

  const Store<typename Engine::Sum> store(p, operands);
  MmaBlock<Engine, tile, Unit> block(ring);
  if (store.reads_inputs()) {
    const Index first = part * p.parts.length;
    block.multiply(
        args, static_cast<const Element*>(operands.a) + item.a + top * p.a.row + first * p.a.col,
        static_cast<const Element*>(operands.b) + item.b + left * p.b.col + first * p.b.row, patch,
        min(p.k - first, p.parts.length));
  }
  block.store(args, operands, store, patch);
#endif
}

template <class Engine, class Chosen, int Unit>
Kernel instance(const MmaArguments& args) {
  const Product& p = args.product;
  return {reinterpret_cast<const void*>(multiply_fragments<Engine, Chosen, Unit>),
          args.tiles_down * args.tiles_across * p.parts.count * p.batch.count(),
          Chosen::value.threads(),
          MmaBlock<Engine, Chosen::value, Unit>::shared_bytes(p.parts.length)};
}

/// Calls `visit` with the `TileAt` of that place.
template <const auto& Tiles, std::size_t First = 0, class Visit>
Kernel with_tile(std::size_t place, Visit visit) {
  if constexpr (First + 1 < Tiles.size()) {
    if (place != First) return with_tile<Tiles, First + 1>(place, visit);
  }
  return visit(TileAt<Tiles, First>{});
}

template <template <class, int> class Engine, class T, const auto& Tiles>
Kernel wide(const MmaArguments& args) {
  return with_tile<Tiles>(args.tile, [&]<class Chosen>(Chosen) {
    // The deeper instruction is a little faster, but only the tallest tile has the registers for
    // its fragments. Both add their terms one by one, so the bits are the same.
    using Wide = Engine<T, Chosen::value.rows == 128 ? 8 : 4>;
    return args.chunks ? instance<Wide, Chosen, chunk_bytes>(args)
                       : instance<Wide, Chosen, sizeof(typename Wide::Element)>(args);
  });
}

template <class Engine>
Kernel narrow(const MmaArguments& args) {
  return with_tile<narrow_mma_tiles>(
      args.tile, [&]<class Chosen>(Chosen) { return instance<Engine, Chosen, chunk_bytes>(args); });
}

}  // namespace

Kernel kernel_for(const MmaArguments& args) {
  switch (args.format) {
    case DType::f16: return narrow<HalfEngine<f16>>(args);
    case DType::bf16: return narrow<HalfEngine<bf16>>(args);
    case DType::f32:
      return args.tf32 ? narrow<Tf32Engine>(args) : wide<RealEngine, float, real_mma_tiles>(args);
    case DType::f64: return wide<RealEngine, double, real_mma_tiles>(args);
    case DType::c64: return wide<ComplexEngine, float, complex_mma_tiles>(args);
    case DType::c128: return wide<ComplexEngine, double, complex_mma_tiles>(args);
    default: return narrow<ByteEngine>(args);
  }
}

}  // namespace matloom::cuda
