// What the layer kernels share; see plan_layers.hpp.
#pragma once

#include "platforms/cuda/hopper/block.cuh"
#include "platforms/cuda/hopper/handover.cuh"
#include "platforms/cuda/hopper/layer_output.cuh"

namespace matloom::gpu::cuda {

/// Only the loading thread finds tiles, which spares the others the registers for that. It posts
/// each in shared memory, and the tile's first stage announces it. A tile without steps has an
/// empty stage for that, and so has the one with negative steps that ends the work.
class PostedTiles {
 public:
  __device__ explicit PostedTiles(const HopperArguments&) {}

  __device__ LayerTile& next(const Ring& ring) {
    static_assert(sizeof(LayerTile) <= posted_tile_bytes);
    const int offset = barriers_bytes + taken_++ % posted_tiles * posted_tile_bytes;
    return *static_cast<LayerTile*>(shared_pointer(ring.barriers + offset));
  }

 private:
  unsigned taken_ = 0;
};

/// `Sum::sum(args, operands, tile, steps, reader, warp, layers...)` multiplies a tile's
/// stages.
template <class Sum, Source From, int Cols, int Groups, int Layers = 1>
struct LayerShape : Shape<Cols, false, false, Groups, Layers> {
  static constexpr bool is_layer = true;
  static constexpr bool can_be_deep = Cols <= max_deep_cols && Layers == 1;
  using Schedule = PostedTiles;
  using Output = LayerOutput<Cols, From>;
  using Words = std::uint32_t[Cols / 2];

  template <class S>
  static __device__ __forceinline__ void load(const HopperLaunch& launch, const Operands& operands,
                                              PostedTiles& posted, Ring ring) {
    LayerTiles tiles(launch.args, operands);
    if (!is_elected()) return;
    LayerTile tile{};
    do {
      if (!tiles.take(tile)) tile.steps = -1;
      posted.next(ring) = tile;
      if (tile.steps > 0) {
        load_tile<typename S::template Feeds<S>>(launch, tile, ring);
      } else {
        wait_for_phase(ring.empty(), ring.parity ^ 1);
        expect_bytes(ring.full(), 0);
        ring.advance();
      }
    } while (tile.steps >= 0);
    await_partner(launch.args, ring, ring.count - 1);
  }

  template <class S>
  static __device__ __forceinline__ void multiply(const HopperLaunch& launch,
                                                  const Operands& operands, PostedTiles& posted,
                                                  RingReader& reader, std::byte* slots, int warp) {
    const HopperArguments& args = launch.args;
    std::byte* const slot = slots + warp * Output::warp_bytes;
    while (true) {
      reader.acquire();
      const LayerTile& tile = posted.next(reader.ring);
      const int steps = uniform(tile.steps);
      if (steps < 0) return;
      Output(launch, operands, tile, slot, warp).prepare();
      Words sums = {}, lower = {};
      pin(sums);
      if (steps == 0) {
        reader.release(reader.ring.empty());
        reader.ring.advance();
#pragma unroll
        for (int i = 0; i < Cols / 2; ++i) sums[i] = lower[i] = tile.spoilt ? ~0U : 0;  // NaN
      } else if constexpr (Layers == 1) {
        Sum::sum(args, operands, tile, steps, reader, warp, sums);
      } else {
        Sum::sum(args, operands, tile, steps, reader, warp, sums, lower);
      }
      const Output output(launch, operands, tile, slot, warp);
      if (tile.piece <= 0) output.load_lines();
#pragma unroll 1
      for (int layer = 0; layer < Layers; ++layer) {
        const int strip = warp + 2 * group_warps * layer;
        if (complete<can_be_deep>(args, operands, tile, strip, sums)) output.store(strip, sums);
#pragma unroll
        for (int i = 0; Layers > 1 && i < Cols / 2; ++i) sums[i] = lower[i];
      }
      __syncwarp();
    }
  }
};

/// The kernel for `S<cols>`, among those whose widths are in the list.
template <template <int> class S, const auto& Widths, std::size_t I = 0>
Kernel layer_kernel(const HopperArguments& args) {
  if constexpr (I + 1 < std::size(Widths)) {
    if (args.tile.cols != Widths[I]) return layer_kernel<S, Widths, I + 1>(args);
  }
  return hopper_kernel<S<Widths[I]>>(args);
}

}  // namespace matloom::gpu::cuda
